"""Limits on spending, for one query and for a calendar period.

Each call reserves the most that it can cost before it starts, so that parallel calls cannot
overdraw, and afterwards settles for what it used.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from ..errors import BudgetError, ConfigError
from ..runtime import per_process
from ..stores.base import Cache
from ..telemetry import logger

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
class Charge:
    """What one request has used: nothing before it is sent, then an estimate, then the bill."""

    used: Usage = Usage()


@asynccontextmanager
async def reserved(
    most: Usage, *limits: "QueryBudget | PeriodBudget | None"
) -> AsyncIterator[Charge]:
    """A limit gives a `counter`, to add tokens and dollars to, and can `check` its total."""
    charge, held = Charge(), []
    try:
        for limit in filter(None, limits):
            held.append(add := limit.counter())
            add(most.tokens, most.cost)
            await limit.check()
        yield charge
    finally:
        for add in held:
            add(charge.used.tokens - most.tokens, charge.used.cost - most.cost)


@dataclass
class QueryBudget:
    max_tokens: int
    max_cost: float | None
    _tokens: int = field(default=0, init=False)
    _cost: float = field(default=0, init=False)

    def counter(self) -> Callable[[int, float], None]:
        return self._add

    def _add(self, tokens: int, cost: float) -> None:
        self._tokens += tokens
        self._cost += cost

    async def check(self) -> None:
        if self._tokens > self.max_tokens:
            raise BudgetError(f"the query would pass max_tokens={self.max_tokens}")
        if self.max_cost is not None and self._cost > self.max_cost:
            raise BudgetError(f"the query would pass max_cost={self.max_cost}")


@dataclass
class _Total:
    key: str
    amount: float = 0.0
    unsent: float = 0.0
    """Spent here, and not yet known to the store."""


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
    def _totals(self) -> dict[str, _Total]:
        return {}

    def current_total(self) -> _Total:
        """Rerankers that are given this same object share it, even without a store."""
        unit = "tokens" if self.dollars is None else "dollars"
        key = f"budget:{self.name}:{unit}:{datetime.now(UTC):{_PERIOD_FORMATS[self.per]}}"
        if key not in self._totals:
            self._totals.clear()
        return self._totals.setdefault(key, _Total(key))


class PeriodBudget:
    """Spends a `Budget`, and keeps its total in step with the store's."""

    def __init__(self, budget: Budget, store: Cache | None) -> None:
        self._budget = budget
        # Waiting for a store that keeps no counters would let parallel calls refuse each other.
        self._store = store if store and type(store).add is not Cache.add else None

    @per_process
    def _syncs(self) -> set[asyncio.Task[None]]:
        return set()

    @per_process
    def _in_turn(self) -> asyncio.Lock:
        return asyncio.Lock()  # Totals that came back out of order would overwrite newer ones.

    def counter(self) -> Callable[[int, float], None]:
        total = self._budget.current_total()  # A call is settled in the period in which it began.

        def add(tokens: int, cost: float) -> None:
            amount = tokens if self._budget.dollars is None else cost
            total.amount += amount
            total.unsent += amount
            if self._store:
                self._syncs.add(task := asyncio.create_task(self._sync(self._store, total)))
                task.add_done_callback(self._syncs.discard)

        return add

    async def check(self) -> None:
        total = self._budget.current_total()
        await self.flush()
        if total.amount > self._budget.limit:
            raise BudgetError(f"the budget for this {self._budget.per} is spent")

    async def flush(self) -> None:
        if self._syncs:
            await asyncio.wait(self._syncs)

    async def _sync(self, store: Cache, total: _Total) -> None:
        """While the store is away, count on from its last total, and catch it up afterwards."""
        async with self._in_turn:
            sending = total.unsent
            try:
                stored = await store.add(total.key, sending, _COUNTER_TTL) if sending else None
            except Exception as error:
                logger.warning("the budget's store failed (%s)", type(error).__name__)
                return
            if stored is not None:
                total.unsent -= sending
                total.amount = stored + total.unsent
