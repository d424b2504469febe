"""Rank plain documents, for one query or for many."""

import asyncio
from collections.abc import Callable, Sequence
from math import ceil

from ..progress import progress_bar
from .inputs import D
from .job import Engine, Job
from .options import Options
from .pipeline import Extent, rank_page
from .ranking import Ranking


async def rank_documents(job: Job, documents: list[D], top_k: int | None) -> Ranking[D]:
    with job.running():
        page = await rank_page(job, documents, documents, Extent.top(top_k, len(documents)))
        return Ranking(page.hits, await job.conclude(), page.dropped)


async def rank_batch(
    engine: Engine,
    options: Options,
    items: Sequence[tuple[str, list[D]]],
    top_k: int | None,
    *,
    progress: bool,
) -> list[Ranking[D]]:
    rankings: dict[int, Ranking[D]] = {}
    waiting = enumerate(items)

    async def work(advance: Callable[[], None]) -> None:
        for number, (query, documents) in waiting:
            rankings[number] = await rank_documents(Job(engine, options, query), documents, top_k)
            advance()

    largest = max((len(documents) for _, documents in items), default=0)
    with progress_bar("Reranking", len(items), show=progress) as advance:
        workers = [
            asyncio.create_task(work(advance)) for _ in range(_admitted(engine, options, largest))
        ]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
    return [rankings[number] for number in range(len(items))]


def _admitted(engine: Engine, options: Options, pool: int) -> int:
    """Enough queries to fill the cap twice over. More would spend their deadlines in the queue."""
    calls_at_once = {
        "tournament": 2 if options["prefilter"] else pool / options["window"],
        "sliding": 1,
        "pointwise": pool,
        "pairwise": 6 * pool,
    }[engine.seat(options).strategy]
    return ceil(2 * engine.executor.max_concurrency / max(1, calls_at_once))
