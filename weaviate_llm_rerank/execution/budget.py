"""What a query has spent, and what a period may spend."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from ..errors import BudgetError, ConfigError
from ..runtime import per_process
from .cache import RedisCache

_PERIOD_FORMATS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_COUNTER_TTL = 32 * 24 * 3600


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass
class _Counter:
    period: str
    total: float = 0.0
    unsent: float = 0.0
    """Spent here, and not yet known to Redis."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Budget:
    """A limit in `dollars` or `tokens` for each calendar period, in UTC.

    With a `RedisCache` on the reranker, all processes that use the same `name` share it.
    """

    dollars: float | None = None
    tokens: int | None = None
    per: Literal["hour", "day", "week", "month"] = "month"
    name: str = "default"

    def __post_init__(self) -> None:
        if (self.dollars is None) == (self.tokens is None) or not self.limit >= 0:
            raise ConfigError("a Budget takes either dollars or tokens, not negative")
        if self.per not in _PERIOD_FORMATS:
            raise ConfigError(f"a Budget is per {', '.join(_PERIOD_FORMATS)}")

    @property
    def limit(self) -> float:
        return self.dollars or self.tokens or 0

    @per_process
    def _counters(self) -> dict[str, _Counter]:
        return {}

    def counter(self) -> _Counter:
        period = datetime.now(UTC).strftime(_PERIOD_FORMATS[self.per])
        if period not in self._counters:
            self._counters.clear()
        return self._counters.setdefault(period, _Counter(period))


class Account:
    """Spends a budget. Calls reserve before they start, so parallel ones cannot overdraw it."""

    def __init__(self, budget: Budget, redis: RedisCache | None) -> None:
        self._budget = budget
        self._redis = redis

    @per_process
    def _syncs(self) -> set[asyncio.Task[None]]:
        return set()

    def _amount(self, usage: Usage) -> float:
        return usage.tokens if self._budget.dollars is None else usage.cost

    async def reserve(self, usage: Usage) -> None:
        """Every reservation must be settled, even a refused or cancelled one."""
        counter = self._add(self._amount(usage))
        if self._redis:
            await asyncio.shield(self._sync_soon(self._redis, counter))
        if counter.total > self._budget.limit:
            raise BudgetError(f"the budget for this {self._budget.per} is spent")

    def settle(self, reserved: Usage, used: Usage) -> None:
        counter = self._add(self._amount(used) - self._amount(reserved))
        if self._redis:
            self._sync_soon(self._redis, counter)

    async def flush(self) -> None:
        await asyncio.gather(*self._syncs)

    def _add(self, amount: float) -> _Counter:
        counter = self._budget.counter()
        counter.total += amount
        counter.unsent += amount
        return counter

    def _sync_soon(self, redis: RedisCache, counter: _Counter) -> asyncio.Task[None]:
        task = asyncio.create_task(self._sync(redis, counter))
        self._syncs.add(task)
        task.add_done_callback(self._syncs.discard)
        return task

    @per_process
    def _in_turn(self) -> asyncio.Lock:
        return asyncio.Lock()  # Totals that came back out of order would overwrite newer ones.

    async def _sync(self, redis: RedisCache, counter: _Counter) -> None:
        """While Redis is away, count on from its last total, and catch it up afterwards."""
        unit = "tokens" if self._budget.dollars is None else "dollars"
        key = f"budget:{self._budget.name}:{unit}:{counter.period}"
        async with self._in_turn:
            if not (sending := counter.unsent):
                return
            total = await redis.add(key, sending, _COUNTER_TTL)
            if total is not None:
                counter.unsent -= sending
                counter.total = total + counter.unsent


@dataclass
class Meter:
    """One query's calls. A call counts by estimate from when it is sent until it is answered."""

    max_tokens: int
    max_cost: float | None
    calls: list[Usage] = field(default_factory=list)
    total: Usage = Usage()

    def check(self, usage: Usage) -> None:
        if self.total.tokens + usage.tokens > self.max_tokens:
            raise BudgetError(f"the query would pass max_tokens={self.max_tokens}")
        if self.max_cost is not None and self.total.cost + usage.cost > self.max_cost:
            raise BudgetError(f"the query would pass max_cost={self.max_cost}")

    def open(self, usage: Usage) -> int:
        self.calls.append(Usage())
        self.correct(len(self.calls) - 1, usage)
        return len(self.calls) - 1

    def correct(self, call: int, usage: Usage) -> None:
        old, self.calls[call] = self.calls[call], usage
        self.total = Usage(
            self.total.input_tokens + usage.input_tokens - old.input_tokens,
            self.total.output_tokens + usage.output_tokens - old.output_tokens,
            max(0.0, self.total.cost + usage.cost - old.cost),
        )
