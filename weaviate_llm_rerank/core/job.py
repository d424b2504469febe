"""One query, from start to report: prefilter, strategy, rules, cut."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from ..backends.base import Backend
from ..errors import ConfigError
from ..execution import telemetry
from ..execution.budget import Account, Meter
from ..execution.call import Terms
from ..execution.executor import Executor, Run
from ..prompts.passages import Passage, PassageMaker, defuse
from ..prompts.tasks import Material
from ..prompts.values import as_moment
from ..runtime import call_user, in_thread
from ..strategies.questions import Plan
from .editorial import Editorial
from .explaining import Explainer
from .inputs import Document, check_query
from .judging import Panel, judge_segment
from .options import Options, is_native, rules_of
from .prefiltering import prefiltered
from .ranking import Hit
from .report import Report, Status, publish
from .standing import SafeCache, Standing, cached_segment, digest

T = TypeVar("T")

logger = logging.getLogger("weaviate_llm_rerank")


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
        self.skip_reason: str | None = None
        self.repairs: list[str] = []
        self.is_cut = False
        self._engine = engine
        self._scope = scope
        self._cache = SafeCache(options["cache"], self.run)
        self._standing = Standing.unjudged([])
        self._guard_acted = False

    @contextmanager
    def running(self) -> Iterator[None]:
        with telemetry.span("llm_rerank"):
            try:
                yield
            finally:
                self.run.close()

    def passage_maker(self, tokens: int) -> PassageMaker:
        properties, mends = self.options["properties"] or (), self._engine.backend.profile.titled
        return PassageMaker(self.query, properties, self.now, tokens, mends=mends)

    def material(self, passages: Sequence[Passage], terms: tuple[str, ...]) -> Material:
        today = self.now.date()
        lines = [passage.line() for passage in passages]
        shown_day = today if self.panel.preference else None
        key = digest(self._scope, self.query, lines, shown_day)
        return Material(defuse(self.query), terms, passages, today, key)

    async def rank(
        self,
        documents: Sequence[T],
        views: Sequence[Document],
        *,
        pool: int,
        offset: int,
        limit: int,
    ) -> tuple[list[Hit[T]], list[Hit[T]]]:
        """A page of hits, and those that autocut dropped.

        `views` are the documents as text or mappings. Those past `pool` keep their order.
        """
        options = self.options
        pool = min(pool, len(documents))
        maker = self.passage_maker(options["passage_tokens"])
        editorial, passages = await in_thread(self._prepare, views, pool, maker)

        self._standing = Standing.unjudged(list(range(pool)))
        if len(passages) < len(views):
            self.run.out_of_time()
        else:
            # Whether a page past the pool may be shown depends on where the cut falls.
            is_wanted = limit > 0 and (offset < pool or options["autocut"])
            depth = offset + limit + editorial.lookahead if is_wanted else 0
            await self._judge(passages[:pool], maker.terms, depth)

        # A short first page tightens the guard, and later pages must not show that passage again.
        arranged = editorial.arrange(self._standing, min(options["guard"], offset or limit))
        self._guard_acted = arranged.guard_acted
        order, dropped = arranged.order + list(range(pool, len(documents))), []
        self.is_cut = options["autocut"] and bool(self._standing.segments) and not self.run.failures
        if self.is_cut:
            relevant = [
                position for position in arranged.order if position not in arranged.irrelevant
            ]
            dropped = [position for position in arranged.order if position in arranged.irrelevant]
            spare = max(0, options["min_results"] - len(relevant))
            order, dropped = relevant + dropped[:spare], dropped[spare:]

        page = order[offset : offset + limit]
        reasons: dict[int, str] = {}
        if options["explain"] and self._standing.segments and page:
            material = self.material([passages[position] for position in page], maker.terms)
            lines = await self._engine.explainer.explain(self.run, material, self.panel, options)
            reasons = {page[place]: line for place, line in lines.items()}
            if len(reasons) < len(page):
                self.repairs.append("the model left out a reason")

        def hits(positions: list[int], first_rank: int) -> list[Hit[T]]:
            return [
                Hit(
                    index=position,
                    document=documents[position],
                    rank=rank,
                    rules=tuple(editorial.touched.get(position, ())),
                    reason=reasons.get(position),
                    passage=passages[position] if position < len(passages) else Passage(""),
                )
                for rank, position in enumerate(positions, first_rank)
            ]

        return hits(page, offset + 1), hits(dropped, len(order) + 1)

    def _prepare(
        self, views: Sequence[Document], pool: int, maker: PassageMaker
    ) -> tuple[Editorial, list[Passage]]:
        """Runs in a thread, so that long documents hold up no other query."""
        editorial = Editorial(
            rules_of(self.options), views[:pool], self.now, self.options["max_shift"]
        )
        return editorial, [maker.make(view) for view in views if self.run.remaining > 0]

    async def _judge(self, passages: list[Passage], terms: tuple[str, ...], depth: int) -> None:
        options, order = self.options, self._standing.order
        self.skip_reason = self._nothing_to_decide(passages, depth)
        if self.skip_reason:
            return
        prefilter, keep = options["prefilter"], len(order)
        if is_native(prefilter):
            keep = options["window"]
        elif prefilter:
            texts = [passage.plain for passage in passages]
            if ranked := await prefiltered(prefilter, self.query, texts, self.run, self._cache):
                order, keep = ranked, options["window"]
                self._standing = Standing.unjudged(order)
        if not await self._is_worth_it():
            self.skip_reason = "`when` said no"
            return
        material = self.material([passages[position] for position in order[:keep]], terms)
        standing = await self._settle(material, depth, was_large=len(order) > options["window"])
        self._standing = standing.translated(order, ends_relevance=options["autocut"])

    def _nothing_to_decide(self, passages: list[Passage], depth: int) -> str | None:
        if not self.query.strip():
            return "there is no query text"
        if not passages:
            return "there are no candidates"
        if not depth:
            return "the page lies outside the pool"
        if not any(passage.text or passage.facts for passage in passages):
            return "the candidates have no text in `properties`"
        if len(passages) == 1 and not (self.options["autocut"] or self.options["explain"]):
            return "there is only one candidate"
        return None

    async def _is_worth_it(self) -> bool:
        when = self.options["when"]
        if not callable(when):
            return when
        timeout = asyncio.timeout_at(self.run.deadline)
        try:
            async with timeout:
                return bool(await call_user(when, self.query))
        except TimeoutError:
            if not timeout.expired():
                raise
            return True  # The first round will find the time gone, and report it.

    async def _settle(self, material: Material, depth: int, *, was_large: bool) -> Standing:
        options, size = self.options, len(material.passages)
        is_voted = was_large and self.panel.strategy == "tournament"
        plan = Plan(
            depth=0,
            window=options["window"],
            step=options["step"] or options["window"] // 2,
            samples=options["samples"] or (2 if is_voted else 1),
        )
        standing, failures = Standing.unjudged(list(range(size))), len(self.run.failures)
        while standing.settled < min(depth, size) and len(self.run.failures) == failures:
            pool = sorted(standing.order[standing.settled :])
            if options["autocut"]:
                if standing.cut is not None and standing.settled >= options["min_results"]:
                    break
            elif len(pool) == 1 and standing.segments:
                break
            key = digest(material.digest, self.panel.identity(), plan, pool)
            deep_enough = replace(plan, depth=min(depth - standing.settled, len(pool)))
            judge = partial(judge_segment, self.run, material, self.panel, pool, deep_enough)
            if segment := await cached_segment(self._cache, key, pool, self.run, judge):
                standing.extend(segment)
        return standing

    def _status(self) -> tuple[Status, str | None]:
        segments = self._standing.segments
        if self.run.failures:
            causes = list(dict.fromkeys(map(str, self.run.failures)))[:3]
            if self.options["autocut"] and not self.is_cut:
                causes.append("autocut was not applied")
            return "partial" if segments else "fallback", "; ".join(causes)
        if not segments:
            return "skipped", self.skip_reason
        if any(segment.repaired for segment in segments):
            return "repaired", "; ".join(["a reply needed mending", *self.repairs])
        return ("repaired", "; ".join(self.repairs)) if self.repairs else ("ok", None)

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
            cost=meter.total.cost if self._engine.is_priced else None,
            seconds=time.monotonic() - self.run.started,
            cached=status in ("ok", "repaired") and not meter.calls,
            guard_acted=self._guard_acted,
            cut=self.is_cut,
        )
        self.run.close()
        publish(report)
        if hook := self.options["on_report"]:
            try:
                await call_user(hook, report)
            except Exception as error:
                logger.warning("the on_report hook raised %s", type(error).__name__)
        return report
