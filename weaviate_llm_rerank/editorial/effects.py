"""Work out what the rules do to a pool, and apply that to the model's order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from .rules.base import Rule


@dataclass(frozen=True)
class RuleEffects:
    lifts: Mapping[int, float] = field(default_factory=dict)
    """In places, by position in the pool."""
    pinned: Mapping[int, int] = field(default_factory=dict)
    """With the number of the rule that pins each."""
    buried: Collection[int] = ()
    names: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The rules that touched each document."""
    lookahead: int = 0
    """How far past a page the model's order must be known, for the page to be final."""

    @property
    def lowered(self) -> set[int]:
        return {*self.buried, *(position for position, lift in self.lifts.items() if lift < 0)}

    def applied_to(
        self, order: Sequence[int], first_order: Sequence[int], irrelevant: Collection[int]
    ) -> list[int]:
        """Pins, then the relevant, then the irrelevant, then the buried.

        Pins and burials keep their `first_order`, which no later page changes.
        """
        pinned = sorted((p for p in first_order if p in self.pinned), key=self.pinned.__getitem__)
        free = [p for p in order if p not in self.pinned and p not in self.buried]
        keys = {p: (p in irrelevant, place - self.lifts.get(p, 0)) for place, p in enumerate(free)}
        return (
            pinned
            + sorted(free, key=keys.__getitem__)
            + [p for p in first_order if p in self.buried]
        )


def effects_of(
    rules: Sequence[Rule], documents: Sequence[object], now: datetime, max_shift: int
) -> RuleEffects:
    # Without a cache to hold the time still, a clock that ran on could reorder the next page.
    now = now.replace(minute=0, second=0, microsecond=0)
    weights = sum(getattr(rule, "weight", 0) for rule in rules)
    # Effects span at most their weights, so no passage overtakes more than `max_shift` others.
    places = (max_shift + 0.5) / max(1, weights)
    lifts: dict[int, float] = {}
    names: dict[int, list[str]] = {}
    placed: dict[int, int] = {}  # The first pin or burial to match decides.
    for number, rule in enumerate(rules):
        rule.check(documents)
        for position, document in enumerate(documents):
            if (rule.place and position in placed) or not (effect := rule.effect(document, now)):
                continue
            names.setdefault(position, []).append(str(rule))
            if rule.place:
                placed[position] = number
            else:
                lifts[position] = lifts.get(position, 0) + effect * places
    pinned = {p: number for p, number in placed.items() if rules[number].place == "first"}
    buried = placed.keys() - pinned.keys()
    return RuleEffects(lifts, pinned, buried, names, (max_shift if weights else 0) + len(buried))
