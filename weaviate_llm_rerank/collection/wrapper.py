"""A collection whose searches are reranked, and whose every other part is the original's."""

import inspect
import warnings
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from weaviate.classes.config import ConsistencyLevel
from weaviate.classes.tenants import Tenant
from weaviate.collections import Collection, CollectionAsync
from weaviate.collections.query import _QueryCollection, _QueryCollectionAsync
from weaviate.outputs.query import Object

from ..errors import ConfigError, NotRerankedWarning, suggestion
from ..options import ANSWER_DEFAULTS, NAMES, Options, layered
from ..query import Resources
from ..results import Answer
from ..runtime import arun, run
from .results import RerankedGroupByReturn, RerankedReturn
from .search import Search, Source, require_properties
from .signatures import BM25, Hybrid, HybridArguments, NearOther, NearText, P, R

Plain = TypeVar("Plain")
Grouped = TypeVar("Grouped")

_TEXT_SEARCHES = ("bm25", "hybrid", "near_text")
_SEARCHES = (*_TEXT_SEARCHES, "near_vector", "near_object", "near_image", "near_media")


@cache
def _signature(method: str) -> inspect.Signature:
    """The client's own, so that an argument which it gains later works here too."""
    function = getattr(_QueryCollection, method)
    return inspect.signature(function.__get__(object()))


def _search(source: Source, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Search:
    signature = _signature(method)
    options = layered(source.options, {name: kwargs.pop(name) for name in NAMES & kwargs.keys()})
    text = None if method in _TEXT_SEARCHES else kwargs.pop("query", None)
    for name in kwargs.keys() - signature.parameters.keys():
        hint = suggestion(name, [*NAMES, *signature.parameters])
        raise ConfigError(f"{name!r} is neither an option nor an argument of {method}{hint}")
    arguments = signature.bind(*args, **kwargs).arguments
    text = arguments.get("query", text) or ""
    text = "; ".join(text) if isinstance(text, list) else text
    return Search(source, method, text, options, dict(arguments))


class _Searches(Generic[Plain, Grouped]):
    bm25: BM25[Plain, Grouped]
    hybrid: Hybrid[Plain, Grouped]
    near_text: NearText[Plain, Grouped]
    near_vector: NearOther[Plain, Grouped]
    near_object: NearOther[Plain, Grouped]
    near_image: NearOther[Plain, Grouped]
    near_media: NearOther[Plain, Grouped]


def _reranked(method: str, *, is_async: bool) -> Callable[..., Any]:
    def search(self: "_Query", *args: Any, **kwargs: Any) -> Any:
        return run(_search(self._source, method, args, kwargs).page())

    async def async_search(self: "_Query", *args: Any, **kwargs: Any) -> Any:
        return await arun(_search(self._source, method, args, kwargs).page())

    function: Any = async_search if is_async else search
    original = getattr(_QueryCollection, method)
    theirs = inspect.signature(original)
    added = sorted(NAMES) if method in _TEXT_SEARCHES else ["query", *sorted(NAMES)]
    ours = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=...) for name in added]
    function.__signature__ = theirs.replace(parameters=[*theirs.parameters.values(), *ours])
    function.__name__ = method
    function.__doc__ = (
        f"Reranked by an LLM; takes the reranker's options too.\n\n{original.__doc__}"
    )
    return function  # type: ignore[no-any-return]


class _Query:
    def __init__(self, source: Source) -> None:
        vars(self).update(vars(source.collection.query))
        self._source = source

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in _SEARCHES:
            setattr(cls, method, _reranked(method, is_async=issubclass(cls, _QueryCollectionAsync)))


class RerankedQuery(  # type: ignore[misc]
    _Query, _Searches[RerankedReturn[P, Any], RerankedGroupByReturn[P, Any]], _QueryCollection[P, R]
):
    """`collection.query`, with its searches reranked."""


class RerankedQueryAsync(  # type: ignore[misc]
    _Query,
    _Searches[
        Coroutine[Any, Any, RerankedReturn[P, Any]],
        Coroutine[Any, Any, RerankedGroupByReturn[P, Any]],
    ],
    _QueryCollectionAsync[P, R],
):
    """`collection.query`, with its searches reranked."""


class _Wrapper:
    def __init__(self, source: Source) -> None:
        vars(self).update(vars(source.collection))
        del vars(self)["generate"]
        self._source = source
        is_async = isinstance(source.collection, CollectionAsync)
        vars(self)["query"] = (RerankedQueryAsync if is_async else RerankedQuery)(source)

    if not TYPE_CHECKING:  # Type checkers keep Weaviate's own type for it.

        @property
        def generate(self):
            warnings.warn(
                "`generate` runs inside Weaviate, on results that are not reranked. Use `answer`, "
                "or call `generate` on the original collection.",
                NotRerankedWarning,
                stacklevel=2,
            )
            return self._source.collection.generate

    def _around(self, collection: object) -> Self:
        return type(self)(replace(self._source, collection=collection))

    def with_tenant(self, tenant: str | Tenant | None) -> Self:
        return self._around(self._source.collection.with_tenant(tenant))

    def with_consistency_level(self, consistency_level: ConsistencyLevel | None) -> Self:
        return self._around(self._source.collection.with_consistency_level(consistency_level))

    def _answer(
        self, question: str, search: str, context_tokens: int, arguments: HybridArguments
    ) -> Coroutine[Any, Any, Answer[Any]]:
        if search not in _TEXT_SEARCHES:
            raise ConfigError(f"search must be one of {', '.join(_TEXT_SEARCHES)}")
        source = replace(self._source, options=ANSWER_DEFAULTS | self._source.options)
        return _search(source, search, (question,), {"limit": 5, **arguments}).answer(
            context_tokens
        )


class RerankedCollection(_Wrapper, Collection[P, R]):
    query: RerankedQuery[P, R]

    def answer(
        self,
        question: str,
        *,
        search: str = "hybrid",
        context_tokens: int = 3000,
        **arguments: Unpack[HybridArguments],
    ) -> Answer[Object[P, Any]]:
        """Search, rerank, cut, and answer from the best `limit` objects, with citations."""
        return run(self._answer(question, search, context_tokens, arguments))


class RerankedCollectionAsync(_Wrapper, CollectionAsync[P, R]):
    query: RerankedQueryAsync[P, R]

    async def answer(
        self,
        question: str,
        *,
        search: str = "hybrid",
        context_tokens: int = 3000,
        **arguments: Unpack[HybridArguments],
    ) -> Answer[Object[P, Any]]:
        """Search, rerank, cut, and answer from the best `limit` objects, with citations."""
        return await arun(self._answer(question, search, context_tokens, arguments))


def wrap(collection: object, resources: Resources, options: Options) -> _Wrapper:
    if not isinstance(collection, Collection | CollectionAsync):
        raise ConfigError("wrap takes a collection, as from client.collections.use(name)")
    require_properties(options)
    resources.plan(options)
    original = collection._source.collection if isinstance(collection, _Wrapper) else collection
    kind = RerankedCollectionAsync if isinstance(original, CollectionAsync) else RerankedCollection
    return kind(Source(original, resources, options))
