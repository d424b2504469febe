"""The reranker: the door through which all the others lead."""

from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from .backends.base import Backend
from .backends.function import AskFunction, as_backend
from .core.answering import Answer, answer, check_context_tokens
from .core.batch import rank_batch, rank_documents
from .core.inputs import D, check_count, check_query, checked_documents
from .core.job import Engine, Job
from .core.options import DEFAULTS, Options, layered
from .core.pipeline import Extent, rank_page
from .core.ranking import Ranking
from .errors import ConfigError
from .execution.budget import Account, Budget
from .execution.cache import MemoryCache, RedisCache
from .execution.executor import Executor
from .runtime import arun, on_caller_loop, run

if TYPE_CHECKING:
    from weaviate.collections import Collection, CollectionAsync

    from .collection.signatures import P, R
    from .collection.wrapper import RerankedCollection, RerankedCollectionAsync

Batch = Iterable[tuple[str, Iterable[D]]]


class Reranker:
    """Reranks with an LLM. One instance serves any number of threads, tasks and event loops.

    Args:
        backend: A `Backend`, or any function from prompt to text, sync or async.
        judge: A chat model for instructions, reasons and answers, and for the autocut of a
            backend that only ranks.
        max_concurrency: The cap on calls in flight, over all queries.
        budget: A limit on spending for each period.
        **options: Defaults for every call; see `Options`.
    """

    def __init__(
        self,
        backend: Backend | AskFunction,
        *,
        judge: Backend | AskFunction | None = None,
        max_concurrency: int | None = None,
        budget: Budget | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._options = layered(DEFAULTS, {"cache": MemoryCache(), **options})
        backend, cache = as_backend(backend), self._options["cache"]
        if max_concurrency is None:
            max_concurrency = backend.max_concurrency
        if not isinstance(max_concurrency, int) or max_concurrency < 1:
            raise ConfigError("max_concurrency must be a whole number, 1 or more")
        if budget is not None and not isinstance(budget, Budget):
            raise ConfigError("budget must be a Budget, as in Budget(dollars=50, per='month')")
        self._engine = Engine(
            backend,
            None if judge is None else as_backend(judge),
            Executor(max_concurrency),
            Account(budget, cache if isinstance(cache, RedisCache) else None) if budget else None,
        )
        if budget and budget.dollars is not None and not self._engine.is_priced:
            raise ConfigError(
                "a budget in dollars needs a price: give the backend price=Price(...)"
            )
        self._engine.seat(self._options)

    @overload
    def wrap(
        self, collection: "Collection[P, R]", **options: Unpack[Options]
    ) -> "RerankedCollection[P, R]": ...
    @overload
    def wrap(
        self, collection: "CollectionAsync[P, R]", **options: Unpack[Options]
    ) -> "RerankedCollectionAsync[P, R]": ...
    def wrap(self, collection: Any, **options: Unpack[Options]) -> Any:
        """The same collection, with its searches reranked. `properties` is required."""
        from .collection.wrapper import wrap  # Weaviate's client is slow to import.

        return wrap(collection, self._engine, layered(self._options, options))

    def rerank(
        self,
        query: str,
        documents: Iterable[D],
        top_k: int | None = None,
        **options: Unpack[Options],
    ) -> Ranking[D]:
        """Rank strings or mappings. Without `top_k` all are ranked, which takes longer."""
        return run(self._ranking(query, documents, top_k, options))

    async def arerank(
        self,
        query: str,
        documents: Iterable[D],
        top_k: int | None = None,
        **options: Unpack[Options],
    ) -> Ranking[D]:
        return await arun(self._ranking(query, documents, top_k, options))

    def rerank_many(
        self,
        batch: Batch[D],
        top_k: int | None = None,
        *,
        progress: bool = False,
        **options: Unpack[Options],
    ) -> list[Ranking[D]]:
        """Rank many `(query, documents)`, keeping the backend full. Each has its own deadline."""
        return run(self._rankings(batch, top_k, progress, options))

    async def arerank_many(
        self,
        batch: Batch[D],
        top_k: int | None = None,
        *,
        progress: bool = False,
        **options: Unpack[Options],
    ) -> list[Ranking[D]]:
        return await arun(self._rankings(batch, top_k, progress, options))

    def answer(
        self,
        question: str,
        documents: Iterable[D],
        top_k: int = 5,
        *,
        context_tokens: int = 3000,
        **options: Unpack[Options],
    ) -> Answer[D]:
        """Rerank, cut, and answer from the best documents, with citations."""
        return run(self._answer(question, documents, top_k, context_tokens, options))

    async def aanswer(
        self,
        question: str,
        documents: Iterable[D],
        top_k: int = 5,
        *,
        context_tokens: int = 3000,
        **options: Unpack[Options],
    ) -> Answer[D]:
        return await arun(self._answer(question, documents, top_k, context_tokens, options))

    def _ranking(
        self, query: str, documents: Iterable[D], top_k: int | None, given: Options
    ) -> Coroutine[Any, Any, Ranking[D]]:
        """Checks its input at once, in the caller's thread."""
        job = Job(self._engine, layered(self._options, given), query)
        check_count("top_k", top_k)
        return rank_documents(job, checked_documents(documents, job.options), top_k)

    def _rankings(
        self, batch: Batch[D], top_k: int | None, progress: bool, given: Options
    ) -> Coroutine[Any, Any, list[Ranking[D]]]:
        options = layered(self._options, given)
        check_count("top_k", top_k)
        items = [(query, checked_documents(documents, options)) for query, documents in batch]
        for query, _ in items:
            check_query(query)
        return rank_batch(self._engine, options, items, top_k, progress=progress)

    def _answer(
        self, question: str, given: Iterable[D], top_k: int, context_tokens: int, options: Options
    ) -> Coroutine[Any, Any, Answer[D]]:
        job = Job(self._engine, layered(self._options, {"autocut": True, **options}), question)
        check_count("top_k", top_k)
        check_context_tokens(context_tokens)
        documents = checked_documents(given, job.options)

        async def respond() -> Answer[D]:
            with job.running():
                page = await rank_page(job, documents, documents, Extent.top(top_k, len(documents)))
                return await answer(job, page.hits, documents, context_tokens)

        return respond()

    @property
    def options(self) -> Options:
        """A copy of the options that calls start from."""
        return self._options.copy()

    @property
    def is_ready(self) -> bool:
        """False while an outage has paused the calls to the backend."""
        return not self._engine.executor.health_of(self._engine.backend).breaker.is_open

    def close(self) -> None:
        """Release the connections of the backends, the cache and the prefilter."""
        run(self._close())

    async def aclose(self) -> None:
        await arun(self._close())

    async def _close(self) -> None:
        if self._engine.account:
            await self._engine.account.flush()
        for backend in self._engine.backends:
            await (
                on_caller_loop(backend.aclose()) if backend.uses_caller_loop else backend.aclose()
            )
        for holder in (self._options["cache"], self._options["prefilter"]):
            if holder and hasattr(holder, "aclose"):
                await holder.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
