"""A store in this process."""

from cachetools import TTLCache

from ..runtime import per_process
from .base import Cache


class MemoryCache(Cache):
    """Keeps up to `max_bytes` of judgments in this process, each for `ttl` seconds."""

    def __init__(self, *, max_bytes: int = 16_000_000, ttl: float = 3600) -> None:
        self._max_bytes = max_bytes
        self._ttl = ttl

    @per_process
    def _entries(self) -> TTLCache[str, str]:
        overhead = 400  # The key, and the bookkeeping around it.
        return TTLCache(self._max_bytes, self._ttl, getsizeof=lambda text: len(text) + overhead)

    async def get(self, key: str) -> str | None:
        return self._entries.get(key)

    async def put(self, key: str, value: str, *, replace: bool) -> str:
        if replace:
            self._entries.pop(key, None)
        return self._entries.setdefault(key, value)
