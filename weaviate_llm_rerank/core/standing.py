"""One order for all pages.

The order is built in segments. Each ranks what the earlier ones left, as deep as its page needed,
and is cached under that remainder, whatever the limit. So a later page only extends the order.
"""

import asyncio
import hashlib
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from ..execution.cache import Cache
from ..execution.executor import Run

logger = logging.getLogger("weaviate_llm_rerank")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


class Segment(BaseModel):
    """A cache entry. It holds positions only, never text."""

    version: Literal[1] = 1
    order: list[int]
    settled: PositiveInt
    cut: int | None = None
    """Where relevance ends in `order`, if that was reached."""
    leaders: list[int] = []
    """The best by relevance alone."""
    repaired: bool = False


@dataclass
class Standing:
    order: list[int]
    first_order: list[int]
    """The order after the first segment: rougher further down, but the same for every page."""
    leaders: list[int]
    settled: int = 0
    cut: int | None = None
    segments: list[Segment] = field(default_factory=list)

    @classmethod
    def unjudged(cls, order: list[int]) -> "Standing":
        return cls(order, order, order)

    def unsettled(self) -> list[int]:
        """What to rank next: the rest of the relevant passages, or else all that is left."""
        end = self.cut if self._is_short_of_cut else None
        return sorted(self.order[self.settled : end])

    @property
    def _is_short_of_cut(self) -> bool:
        return self.cut is not None and self.settled < self.cut

    def extend(self, segment: Segment) -> None:
        after = self.order[self.settled + len(segment.order) :]
        self.order = self.order[: self.settled] + segment.order + after
        if not self.segments:
            self.first_order, self.leaders = self.order, segment.leaders
        if segment.cut is not None and (self.cut is None or self._is_short_of_cut):
            self.cut = self.settled + segment.cut
        self.settled += segment.settled
        self.segments.append(segment)

    def translated(self, positions: list[int], *, ends_relevance: bool) -> "Standing":
        """From places in `positions` to its values. Those that were pruned follow the rest."""
        size = len(self.order)
        cut = size if self.cut is None and ends_relevance and size < len(positions) else self.cut
        return replace(
            self,
            order=[positions[place] for place in self.order] + positions[size:],
            first_order=[positions[place] for place in self.first_order] + positions[size:],
            leaders=[positions[place] for place in self.leaders],
            cut=cut if self.segments else None,
        )


class SafeCache:
    """A cache that can neither fail a query nor hold it past its deadline."""

    def __init__(self, cache: Cache | None, run: Run) -> None:
        self._cache = cache
        self._run = run

    async def get(self, key: str) -> str | None:
        return await self._try(lambda cache: cache.get(key))

    async def put(self, key: str, value: str, *, replace: bool) -> str | None:
        return await self._try(lambda cache: cache.put(key, value, replace=replace))

    async def _try(self, use: Callable[[Cache], Awaitable[str | None]]) -> str | None:
        if self._cache is None:
            return None
        try:
            async with asyncio.timeout(self._run.remaining / 3):
                return await use(self._cache)
        except Exception as error:
            logger.warning("the cache failed (%s); going on without it", type(error).__name__)
            return None


async def cached_segment(
    cache: SafeCache,
    key: str,
    pool: list[int],
    run: Run,
    judge: Callable[[], Awaitable[Segment]],
) -> Segment | None:
    """The stored segment, else a new one. `None` if the model gave no verdict at all."""
    stored = await cache.get(key)
    if segment := _checked(stored, pool):
        return segment
    verdicts, failures = run.verdicts, len(run.failures)
    segment = await judge()
    if len(run.failures) > failures:
        return segment if run.verdicts > verdicts else None
    winner = await cache.put(key, segment.model_dump_json(), replace=stored is not None)
    return _checked(winner, pool) or segment


def _checked(stored: str | None, pool: list[int]) -> Segment | None:
    try:
        segment = Segment.model_validate_json(stored or "")
    except ValidationError:
        return None
    is_sound = sorted(segment.order) == pool and 0 <= (segment.cut or 0) <= len(pool)
    is_within = segment.settled <= len(pool) and set(segment.leaders) <= set(pool)
    return segment if is_sound and is_within else None
