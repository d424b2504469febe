"""Answer a question from the hits, with citations that lead back to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..errors import ConfigError
from ..prompts.passages import fair_share
from ..prompts.writing_tasks import AnswerTask
from ..runtime import in_thread
from ..strategies.questions import Question
from .inputs import Document
from .job import Job
from .ranking import Hit
from .report import Report

D = TypeVar("D")

NOTHING_FOUND = "Nothing relevant was found."
_FEWEST_TOKENS_EACH = 100
_ANSWER_TOKENS = 1000
_CITATION = re.compile(r"\[(\d{1,3}(?: ?[-–,;] ?\d{1,3})*)\]")
_RANGE = re.compile(r"(\d+)(?: ?[-–] ?(\d+))?")


@dataclass(frozen=True)
class Answer(Generic[D]):
    text: str | None
    """`None` if the model gave no answer; the report says why."""
    sources: list[D]
    """What the model was shown, best first. `[1]` in the text is the first."""
    citations: dict[int, D]
    """The sources that the text cites, by number."""
    report: Report

    @property
    def found(self) -> bool:
        return bool(self.sources)


def check_context_tokens(context_tokens: int) -> None:
    if not isinstance(context_tokens, int) or context_tokens < _FEWEST_TOKENS_EACH:
        raise ConfigError(f"context_tokens must be at least {_FEWEST_TOKENS_EACH}")


async def answer(
    job: Job, hits: Sequence[Hit[D]], views: Sequence[Document], context_tokens: int
) -> Answer[D]:
    hits = hits[: context_tokens // _FEWEST_TOKENS_EACH]
    if not hits:
        return Answer(NOTHING_FOUND, [], {}, await job.conclude())
    maker = job.passage_maker(context_tokens)
    passages = await in_thread(lambda: [maker.make(views[hit.index]) for hit in hits])
    share = fair_share([passage.size for passage in passages], context_tokens)
    material = job.material([p.shortened(maker.terms, share) for p in passages], maker.terms)
    question = Question(tuple(range(len(hits))), _ANSWER_TOKENS)
    (text,) = await job.run.round([AnswerTask(material, job.panel.writer, question)])

    sources = [hit.document for hit in hits]
    ranges = _RANGE.findall(",".join(_CITATION.findall(text or "")))
    cited = [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]
    citations = {n: sources[n - 1] for n in cited if 1 <= n <= len(sources)}
    if len(citations) < len(set(cited)):
        job.repairs.append("the answer cites a source that does not exist")
    return Answer(text, sources, citations, await job.conclude())
