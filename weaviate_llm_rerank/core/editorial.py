"""Apply rules and the guard to the model's order. Pure, so every page sees the same result."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ..errors import ConfigError
from ..values import values_at
from .rules import Bury, Demote, Pin, Prefer, Recency, Rule
from .standing import Standing


@dataclass(frozen=True)
class Arrangement:
    order: list[int]
    irrelevant: set[int]
    guard_acted: bool


class Editorial:
    """What the rules make of one pool."""

    def __init__(
        self, rules: Sequence[Rule], documents: Sequence[object], now: datetime, max_shift: int
    ) -> None:
        self.touched: dict[int, list[str]] = {}
        self._lifts: dict[int, float] = {}
        self._pinned: dict[int, int] = {}
        self._buried: set[int] = set()
        # A clock that ran on between two pages could reorder them.
        now = now.replace(minute=0, second=0, microsecond=0)
        weights = sum(rule.weight for rule in rules if isinstance(rule, Recency | Prefer | Demote))
        # Effects span at most their weights, so no passage overtakes more than `max_shift` others.
        places = (max_shift + 0.5) / max(1, weights)
        for number, rule in enumerate(rules):
            if isinstance(rule, Recency):
                _require_dates(rule, documents)
            for position, document in enumerate(documents):
                if self._apply(rule, number, position, document, now, places):
                    self.touched.setdefault(position, []).append(str(rule))
        self.lookahead = (max_shift if weights else 0) + len(self._buried)
        """How far past a page the model's order must be known, for the page to be final."""

    def _apply(
        self, rule: Rule, number: int, position: int, document: object, now: datetime, places: float
    ) -> bool:
        if not isinstance(rule, Pin | Bury):
            effect = rule.effect(document, now)
            self._lifts[position] = self._lifts.get(position, 0) + effect * places
            return effect != 0
        if position in self._pinned or position in self._buried or not rule.matches(document):
            return False  # The first pin or bury to match decides.
        if isinstance(rule, Pin):
            self._pinned[position] = number
        else:
            self._buried.add(position)
        return True

    def arrange(self, standing: Standing, guard: int) -> Arrangement:
        """Pins, then the relevant, then the irrelevant, then the buried."""
        irrelevant = set(standing.order[standing.cut :] if standing.cut is not None else ())
        pinned = [position for position in standing.first_order if position in self._pinned]
        pinned.sort(key=self._pinned.__getitem__)
        buried = [position for position in standing.first_order if position in self._buried]
        fixed = {*pinned, *buried}
        free = [position for position in standing.order if position not in fixed]
        keys = {
            position: (position in irrelevant, place - self._lifts.get(position, 0))
            for place, position in enumerate(free)
        }
        order = pinned + sorted(free, key=keys.__getitem__) + buried

        leaders = (position for position in standing.leaders if position not in self._buried)
        best = next(leaders, None)
        latest = max(guard - 1, len(pinned))
        acts = guard > 0 and best in keys and best not in irrelevant and order.index(best) > latest
        if acts and best is not None:
            order.insert(latest, order.pop(order.index(best)))
        return Arrangement(order, irrelevant - set(pinned), acts)


def _require_dates(rule: Recency, documents: Sequence[object]) -> None:
    has_values = any(value != "" for doc in documents for value in values_at(doc, rule.property))
    if has_values and not any(map(rule.newest, documents)):
        raise ConfigError(f"{rule.property!r} holds no dates; text must look like 2026-12-31")
