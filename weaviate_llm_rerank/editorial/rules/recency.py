"""A rule on dates."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from ...errors import ConfigError
from ...values import as_moment, values_at
from .base import Rule, Weight


class Recency(Rule):
    """Lift what is newer than the half-life, and lower what is older."""

    type: Literal["recency"] = "recency"
    half_life_days: Weight
    weight: Weight = 1
    reads_dates = True

    def _newest(self, document: object) -> datetime | None:
        return max(filter(None, map(as_moment, values_at(document, self.property))), default=None)

    def effect(self, document: object, now: datetime) -> float:
        if (moment := self._newest(document)) is None:
            return 0
        days = max(0, (now - moment).total_seconds() / 86400)
        return self.weight * (float(0.5 ** (days / self.half_life_days)) - 0.5)

    def check(self, documents: Sequence[object]) -> None:
        has_values = any(v != "" for doc in documents for v in values_at(doc, self.property))
        if has_values and not any(map(self._newest, documents)):
            raise ConfigError(f"{self.property!r} holds no dates; text must look like 2026-12-31")

    def __str__(self) -> str:
        return f"recency {self.property}"
