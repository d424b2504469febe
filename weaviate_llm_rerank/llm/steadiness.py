"""Whether a model gives a passage much the same score each time that it reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from ..judgments import Judgment

_STEADY_BELOW = 0.015
_BEFORE_ANY_EVIDENCE = 0.04
_PAIRS_OF_A_FINAL = 100
_CHECK_EVERY = 25


@dataclass
class Steadiness:
    """Compares first scores with a second reading, which a final gives for free."""

    disagreement: float = _BEFORE_ANY_EVIDENCE
    """The mean, over pairs, of the lead in relevance that the second reading overturned."""
    unchecked: int = 0
    """Rankings since the last one that was read twice."""

    def trust_once(self) -> bool:
        """Whether the next ranking may do without a second reading. Now and then it may not."""
        self.unchecked = (self.unchecked + 1) % _CHECK_EVERY
        return self.disagreement < _STEADY_BELOW and self.unchecked > 0

    def compare(self, first: Mapping[int, float], second: Judgment, shown: tuple[int, ...]) -> None:
        again = second.relevance or {p: 1 / place for place, p in enumerate(second.order, 1)}
        scored = sorted((p for p in shown if first.get(p)), key=lambda p: -again.get(p, 0))
        overturned = [
            max(0, first[below] - first[above])
            for above, below in combinations(scored, 2)
            if again.get(above, 0) > again.get(below, 0)
        ]
        if overturned:
            weight = min(1, len(overturned) / _PAIRS_OF_A_FINAL) / 2
            self.disagreement += weight * (sum(overturned) / len(overturned) - self.disagreement)
            self.unchecked = 0
