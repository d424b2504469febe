"""One query: what it may use, and what has become of it."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..backends.base import Backend
from ..errors import ConfigError
from ..execution import telemetry
from ..execution.budget import Account, Meter
from ..execution.executor import Executor, Run
from ..execution.terms import Terms
from ..prompts.passages import Passage, PassageMaker, defuse
from ..prompts.tasks import Material
from ..runtime import call_user
from ..values import as_moment
from .explaining import Explainer
from .inputs import check_query
from .options import Options
from .panel import Panel
from .report import Report, Status, publish
from .standing import SafeCache, digest

logger = logging.getLogger("weaviate_llm_rerank")
_running_hooks: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class Engine:
    """What all of a reranker's queries share."""

    backend: Backend
    judge: Backend | None
    executor: Executor
    account: Account | None
    explainer: Explainer = field(default_factory=Explainer)

    @property
    def backends(self) -> list[Backend]:
        return [self.backend, self.judge] if self.judge else [self.backend]

    @property
    def is_priced(self) -> bool:
        return all(backend.price for backend in self.backends)

    def seat(self, options: Options) -> Panel:
        if options["max_cost"] is not None and not self.is_priced:
            raise ConfigError("max_cost needs a price: give the backend price=Price(...)")
        return Panel.seat(self.backend, self.judge, options)


class Job:
    """Made in the caller's thread, which starts the clock; used on the shared loop."""

    def __init__(self, engine: Engine, options: Options, query: str, scope: object = None) -> None:
        check_query(query)
        self.options = options
        self.query = query
        self.panel = engine.seat(options)
        meter = Meter(options["max_tokens"], options["max_cost"])
        self.run = Run(
            engine.executor,
            Terms(meter, engine.account, options["hedge"], options["trace"]),
            started=time.monotonic(),
            seconds=options["deadline"] or max(backend.deadline for backend in engine.backends),
            on_error=options["on_error"],
            shares_calls=options["cache"] is not None,
        )
        if (now := as_moment(options["clock"]())) is None:
            raise ConfigError("clock must return a datetime or a date")
        self.now = now
        self.engine = engine
        self.cache = SafeCache(options["cache"], self.run)
        self._scope = scope

        # What the report is made from.
        self.is_judged = False
        self.is_cut = False
        self.guard_acted = False
        self.repairs: list[str] = []
        self.remark: str | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        with telemetry.span("llm_rerank"):
            try:
                yield
            finally:
                self.run.close()

    def passage_maker(self, tokens: int) -> PassageMaker:
        properties, mends = self.options["properties"] or (), self.engine.backend.profile.titled
        return PassageMaker(self.query, properties, self.now, tokens, mends=mends)

    def material(self, passages: Sequence[Passage], terms: tuple[str, ...]) -> Material:
        today = self.now.date()
        lines = [passage.line() for passage in passages]
        shown_day = today if self.panel.preference else None
        key = digest(self._scope, self.query, lines, shown_day)
        return Material(defuse(self.query), terms, passages, today, key)

    def _status(self) -> tuple[Status, str | None]:
        if self.run.failures:
            causes = list(dict.fromkeys(map(str, self.run.failures)))[:3]
            if self.options["autocut"] and not self.is_cut:
                causes.append("autocut was not applied")
            return "partial" if self.is_judged else "fallback", "; ".join(causes)
        if self.repairs:
            return "repaired", "; ".join(self.repairs)
        return "ok" if self.is_judged or self.run.verdicts else "skipped", self.remark

    async def conclude(self) -> Report:
        meter, (status, reason) = self.run.terms.meter, self._status()
        report = Report(
            status=status,
            reason=reason,
            calls=len(meter.calls),
            rounds=self.run.rounds,
            input_tokens=meter.total.input_tokens,
            output_tokens=meter.total.output_tokens,
            tokens_estimated=any(call.estimated for call in meter.calls),
            cost=meter.total.cost if self.engine.is_priced else None,
            seconds=time.monotonic() - self.run.started,
            cached=status in ("ok", "repaired") and not meter.calls,
            guard_acted=self.guard_acted,
            cut=self.is_cut,
        )
        self.run.close()
        publish(report)
        if hook := self.options["on_report"]:
            # A slow hook runs on, but cannot hold the answer past the deadline.
            task = asyncio.create_task(_call_hook(hook, report))
            _running_hooks.add(task)
            task.add_done_callback(_running_hooks.discard)
            await asyncio.wait([task], timeout=max(self.run.remaining, 0.02))
        return report


async def _call_hook(hook: Callable[[Report], object], report: Report) -> None:
    try:
        await call_user(hook, report)
    except Exception as error:
        logger.warning("the on_report hook raised %s", type(error).__name__)
