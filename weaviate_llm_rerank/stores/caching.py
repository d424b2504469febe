"""The one way in which a query uses a cache."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ..outcome import Outcome
from .base import Cache

logger = logging.getLogger("weaviate_llm_rerank")


class Entry(BaseModel, frozen=True):
    version: Literal[1] = 1


E = TypeVar("E", bound=Entry)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


async def cached(
    cache: Cache | None,
    key: str,
    kind: type[E],
    *,
    fits: Callable[[E], bool],
    compute: Callable[[], Awaitable[Outcome[E | None]]],
    deadline: float,
) -> Outcome[E | None]:
    """The stored entry if it `fits`, else a new one, which is stored unless something failed.

    The cache can neither fail the query nor hold it past its deadline.
    """
    if cache is None:
        return await compute()

    async def attempt(use: Callable[[], Awaitable[str | None]]) -> str | None:
        try:
            async with asyncio.timeout((deadline - time.monotonic()) / 3):
                return await use()
        except Exception as error:
            logger.warning("the cache failed (%s); going on without it", type(error).__name__)
            return None

    def parsed(text: str | None) -> E | None:
        try:
            return entry if text and fits(entry := kind.model_validate_json(text)) else None
        except ValidationError:
            return None

    stored = await attempt(lambda: cache.get(key))
    if entry := parsed(stored):
        return Outcome(entry)
    new = await compute()
    if new.failed or new.value is None or not fits(new.value):
        return new
    # If an equal query has stored its entry meanwhile, that one stands, so that their pages agree.
    text = new.value.model_dump_json()
    first = await attempt(lambda: cache.put(key, text, replace=stored is not None))
    return Outcome(parsed(first) or new.value, new.problems)
