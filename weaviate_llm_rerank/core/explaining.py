"""Ask for a one-line reason for each hit of a page."""

from cachetools import TTLCache

from ..execution.executor import Run
from ..prompts.tasks import Material
from ..prompts.writing_tasks import ExplainTask
from ..runtime import per_process
from ..strategies.questions import Question
from .options import Options
from .panel import Panel


class Explainer:
    """Reasons may quote their passages, so they are kept here and never in a shared cache."""

    @per_process
    def _known(self) -> TTLCache[object, dict[int, str]]:
        return TTLCache(maxsize=20_000, ttl=3600, getsizeof=len)

    async def explain(
        self, run: Run, material: Material, panel: Panel, options: Options
    ) -> dict[int, str]:
        brief = panel.preference or panel.writer
        key, size = (material.digest, brief.key), len(material.passages)
        if options["cache"] and key in self._known:
            return self._known[key]
        # Writing is what takes time, so several short calls beat one long one.
        tasks = [
            ExplainTask(material, brief, Question(tuple(range(start, min(start + 5, size)))))
            for start in range(0, size, 5)
        ]
        reasons = {n: why for lines in await run.round(tasks) for n, why in (lines or {}).items()}
        if options["cache"] and len(reasons) == size:
            self._known[key] = reasons
        return reasons
