"""A store that several machines share."""

import asyncio
from collections.abc import Callable
from typing import Any

from ..breaker import Breaker
from ..errors import ConfigError, needs_extra
from ..runtime import close_with, forget, per_process
from ..telemetry import logger
from .base import Cache


class RedisCache(Cache):
    """Shares judgments, and any `Budget`, between processes. Needs Redis 7 or later."""

    def __init__(
        self,
        url: str = "redis://localhost:6379",
        *,
        ttl: float = 3600,
        prefix: str = "weaviate-llm-rerank:",
        timeout: float = 0.2,
    ) -> None:
        self._url = url
        self._ttl_ms = int(ttl * 1000)
        self._prefix = prefix
        self._timeout = timeout
        _ = self._client  # Fail now on a bad URL or a missing extra.

    @per_process
    def _client(self) -> Any:
        with needs_extra("redis"):
            from redis.asyncio import Redis
        try:
            client = Redis.from_url(self._url, decode_responses=True, encoding_errors="replace")
        except ValueError:
            raise ConfigError("a Redis URL starts with redis://, rediss:// or unix://") from None
        close_with(self, client.aclose)
        return client

    @per_process
    def _breaker(self) -> Breaker:
        return Breaker(threshold=2)

    async def _send(self, command: Callable[[], Any]) -> Any:
        """The command's result, or `None` while Redis is away."""
        if not self._breaker.admits():
            return None
        try:
            async with asyncio.timeout(self._timeout):
                result = await command()
        except Exception as error:
            self._breaker.failed()
            logger.warning("Redis failed (%s); going on without it", type(error).__name__)
            return None
        self._breaker.succeeded()
        return result

    async def get(self, key: str) -> str | None:
        value: str | None = await self._send(lambda: self._client.get(self._prefix + key))
        return value

    async def put(self, key: str, value: str, *, replace: bool) -> str:
        earlier = await self._send(
            lambda: self._client.set(
                self._prefix + key, value, px=self._ttl_ms, nx=not replace, get=True
            )
        )
        return value if replace or earlier is None else str(earlier)

    async def add(self, key: str, amount: float, ttl: int) -> float | None:
        key = self._prefix + key
        results = await self._send(
            lambda: self._client.pipeline().incrbyfloat(key, amount).expire(key, ttl).execute()
        )
        return None if results is None else float(results[0])

    async def aclose(self) -> None:
        await self._client.aclose()
        forget(self)
