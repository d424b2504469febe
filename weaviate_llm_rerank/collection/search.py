"""One search on a wrapped collection: fetch a pool, rerank it, return a page."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from weaviate.collections import CollectionAsync
from weaviate.exceptions import WeaviateBaseError

from ..core.answering import Answer, answer
from ..core.inputs import check_count
from ..core.job import Engine, Job
from ..core.options import MAX_POOL, Options, is_native, paths_read_by
from ..core.pipeline import Extent, rank_page
from ..core.ranking import Ranking
from ..errors import ConfigError, InputError, SearchTimeoutError
from ..runtime import in_thread, on_caller_loop
from . import results
from .projection import Selection, view_of
from .schema import links_among

_DEFAULT_LIMIT = 10  # Weaviate's own.
_DEFAULT_POOL = 20


@dataclass(frozen=True)
class Source:
    """A collection, with the reranker and options that it was wrapped in."""

    collection: Any
    engine: Engine
    options: Options
    links: dict[frozenset[str], frozenset[str]] = field(default_factory=dict)
    """For paths that were checked against the schema: the references among them."""


def require_properties(options: Options) -> None:
    if not options["properties"]:
        raise ConfigError("say which properties the model may see, as in properties=['title']")


class Search:
    """Made in the caller's thread; `page` or `answer` then runs on the shared loop."""

    def __init__(
        self, source: Source, method: str, text: str, options: Options, arguments: dict[str, Any]
    ) -> None:
        collection = source.collection
        self._job = Job(source.engine, options, text, scope=(collection.name, collection.tenant))
        self._source = source
        self._method = getattr(collection.query, method)
        self._arguments = arguments
        require_properties(options)
        self._paths = frozenset(paths_read_by(options))
        for name in ("limit", "offset"):
            check_count(name, arguments.get(name))
        if is_native(options["prefilter"]):
            if arguments.get("rerank"):
                raise ConfigError(
                    "give Weaviate's Rerank as either rerank= or prefilter=, not both"
                )
            native = options["prefilter"]
            arguments["rerank"] = native.model_copy(update={"query": native.query or text})
        # The client's own reading of TypedDicts, and of the collection's default model.
        self._asked = Selection.of(
            collection.query._parse_return_properties(arguments.get("return_properties")),
            collection.query._parse_return_references(arguments.get("return_references")),
        )

    async def page(self) -> Any:
        job = self._job
        with job.running():
            if not job.query.strip() and not job.options["rules"]:
                fetched = await self._ask(self._method, **self._arguments)
                job.remark = "there is no query text"
                return results.untouched(fetched, await job.conclude())
            extent, pool_arguments = self._extent()
            fetched, objects, views = await self._fetch(extent, pool_arguments)
            group_by = self._arguments.get("group_by")
            groups = await self._fetch_groups(pool_arguments, len(objects)) if group_by else None
            page = await rank_page(job, objects, views, extent)
            ranking = Ranking(page.hits, await job.conclude(), page.dropped)
            if group_by:
                return results.regrouped(groups, ranking, group_by)
            return results.scored(fetched, ranking)

    async def answer(self, context_tokens: int) -> Answer[Any]:
        if self._arguments.get("group_by"):
            raise ConfigError("answer does not take group_by")
        with self._job.running():
            extent, pool_arguments = self._extent()
            _, objects, views = await self._fetch(extent, pool_arguments)
            page = await rank_page(self._job, objects, views, extent)
            return await answer(self._job, page.hits, views, context_tokens)

    def _extent(self) -> tuple[Extent, dict[str, Any]]:
        """What to rank and to show, and the arguments that fetch the pool."""
        arguments, candidates = self._arguments, self._job.options["candidates"]
        offset, limit = arguments.get("offset") or 0, arguments.get("limit") or 0
        if diversity := arguments.get("diversity_selection"):
            # MMR picks the page out of `limit` objects, and pages by itself. We order its pick.
            picked = diversity.limit or limit or _DEFAULT_LIMIT
            choice = max(limit, candidates or 0) or None
            return Extent(picked, 0, picked), arguments | {"limit": choice}
        # A later page must not grow the pool, or it would slice another order.
        pool = candidates or max(_DEFAULT_POOL, 0 if offset else limit)
        if pool > MAX_POOL:
            raise InputError(f"a pool holds at most {MAX_POOL:,} candidates")
        return Extent(pool, offset, limit or _DEFAULT_LIMIT), arguments | {
            "limit": pool,
            "offset": None,
        }

    async def _fetch(
        self, extent: Extent, pool_arguments: dict[str, Any]
    ) -> tuple[Any, list[Any], list[Mapping[str, object]]]:
        """Weaviate's reply, the objects as the caller asked for them, and our view of each."""
        # Only a dotted path can follow a reference, so plain names need no look at the schema.
        links = await self._links() if any("." in path for path in self._paths) else frozenset()
        wider = self._asked.widened(self._paths, links)
        hidden = {"return_properties": wider.properties, "return_references": wider.references}
        fetch = partial(self._ask, self._method, **pool_arguments | hidden | {"group_by": None})
        fetched = await fetch()
        objects = list(fetched.objects)
        if extent.end > extent.pool == len(objects):
            # A deeper hybrid search scores differently, so it may only add to the pool.
            pooled = {item.uuid for item in objects}
            objects += [
                item for item in (await fetch(limit=extent.end)).objects if item.uuid not in pooled
            ]
        views = [view_of(item, self._paths) for item in objects]
        seen = {name for view in views for name in view}
        if views and any(path.partition(".")[0] not in seen for path in self._paths):
            with suppress(WeaviateBaseError):  # Reading the schema takes a permission of its own.
                await self._links()
        for item in objects:
            self._asked.restore(item)
        return fetched, objects, views

    async def _fetch_groups(self, pool_arguments: dict[str, Any], size: int) -> Any:
        """Every candidate in its groups. Only Weaviate knows how it names and forms them."""
        size = max(size, pool_arguments["limit"] or _DEFAULT_LIMIT)
        unbounded = {"number_of_groups": size, "objects_per_group": size}
        group_by = pool_arguments["group_by"].model_copy(update=unbounded)
        return await self._ask(
            self._method, **pool_arguments | {"group_by": group_by, "limit": size, "rerank": None}
        )

    async def _links(self) -> frozenset[str]:
        known = self._source.links
        if self._paths not in known:
            config = await self._ask(self._source.collection.config.get)
            known[self._paths] = links_among(self._paths, config)
        return known[self._paths]

    async def _ask(self, method: Callable[..., Any], **arguments: Any) -> Any:
        """Call Weaviate within the deadline. Its own errors pass through."""

        async def on_async_client() -> Any:
            return await method(**arguments)

        timeout = asyncio.timeout_at(self._job.run.deadline)
        try:
            async with timeout:
                if isinstance(self._source.collection, CollectionAsync):
                    return await on_caller_loop(on_async_client())
                return await in_thread(partial(method, **arguments))
        except TimeoutError:
            if not timeout.expired():
                raise
            seconds = self._job.run.seconds
            raise SearchTimeoutError(f"Weaviate did not answer within {seconds:g} s") from None
