"""From documents to a page of hits: passages, order, rules, cut, reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..prompts.passages import Passage, PassageMaker
from ..runtime import in_thread
from .editorial import Arrangement, Editorial
from .inputs import Document
from .job import Job
from .options import rules_of
from .ordering import order_pool
from .ranking import Hit
from .standing import Standing

T = TypeVar("T")


@dataclass(frozen=True)
class Extent:
    pool: int
    """How many documents are reranked. Any others keep their order, after them."""
    offset: int
    limit: int

    @classmethod
    def top(cls, top_k: int | None, size: int) -> "Extent":
        return cls(size, 0, size if top_k is None else top_k)

    @property
    def end(self) -> int:
        return self.offset + self.limit


@dataclass(frozen=True)
class Page(Generic[T]):
    hits: list[Hit[T]]
    dropped: list[Hit[T]]


async def rank_page(
    job: Job, documents: Sequence[T], views: Sequence[Document], extent: Extent
) -> Page[T]:
    """`views` are the documents as text or mappings."""
    options, pool = job.options, min(extent.pool, len(documents))
    maker = job.passage_maker(options["passage_tokens"])
    editorial, passages = await in_thread(_prepare, job, views, pool, maker)

    if len(passages) < len(views):
        job.run.out_of_time()
        standing = Standing.unjudged(list(range(pool)))
        passages += [Passage("")] * (len(views) - len(passages))
    else:
        # Whether a page past the pool may be shown depends on where the cut falls.
        is_wanted = extent.limit > 0 and (extent.offset < pool or options["autocut"])
        depth = extent.end + editorial.lookahead if is_wanted else 0
        standing = await order_pool(job, passages[:pool], maker.terms, depth)

    # A short first page tightens the guard, and later pages must not show that passage again.
    first_page = extent.offset or extent.limit
    arranged = editorial.arrange(standing, min(options["guard"], first_page))
    job.guard_acted = arranged.guard_acted
    job.is_cut = options["autocut"] and job.is_judged and not job.run.failures
    order, dropped = arranged.order + list(range(pool, len(documents))), list[int]()
    if job.is_cut:
        order, dropped = _cut(arranged, options["min_results"])
    shown = order[extent.offset : extent.end]
    reasons = await _reasons(job, {position: passages[position] for position in shown}, maker)

    def hits(positions: list[int], first_rank: int) -> list[Hit[T]]:
        return [
            Hit(
                index=position,
                document=documents[position],
                rank=rank,
                rules=tuple(editorial.touched.get(position, ())),
                reason=reasons.get(position),
                passage=passages[position],
            )
            for rank, position in enumerate(positions, first_rank)
        ]

    return Page(hits(shown, extent.offset + 1), hits(dropped, len(order) + 1))


def _prepare(
    job: Job, views: Sequence[Document], pool: int, maker: PassageMaker
) -> tuple[Editorial, list[Passage]]:
    """Runs in a thread, so that long documents hold up no other query. Stops at the deadline."""
    editorial = Editorial(rules_of(job.options), views[:pool], job.now, job.options["max_shift"])
    return editorial, [maker.make(view) for view in views if job.run.remaining > 0]


def _cut(arranged: Arrangement, min_results: int) -> tuple[list[int], list[int]]:
    others = [position for position in arranged.order if position in arranged.irrelevant]
    spared = max(0, min_results - (len(arranged.order) - len(others)))
    dropped = set(others[spared:])
    return [position for position in arranged.order if position not in dropped], others[spared:]


async def _reasons(job: Job, shown: dict[int, Passage], maker: PassageMaker) -> dict[int, str]:
    if not (job.options["explain"] and job.is_judged and shown):
        return {}
    material = job.material(list(shown.values()), maker.terms)
    lines = await job.engine.explainer.explain(job.run, material, job.panel, job.options)
    if len(lines) < len(shown):
        job.repairs.append("the model left out a reason")
    return {position: lines[place] for place, position in enumerate(shown) if place in lines}
