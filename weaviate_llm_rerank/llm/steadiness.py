"""Whether a model gives a passage much the same score each time that it reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from ..judgments import Judgment

_TELLING_LEADS = (0.1, 0.3)
"""Any model may overturn a smaller lead in relevance, and even a noisy one keeps a larger."""
_STEADY_BELOW = 0.1
"""A capable model's recorded finals overturn 1% of such leads, and a simulated 7B model's 25%."""
_PAIRS_REMEMBERED = 300
_CHECK_EVERY = 25


@dataclass
class Steadiness:
    """Counts how often a second reading, such as a final, overturns a lead in the first scores."""

    # Until there is evidence, a model counts as unsteady.
    pairs: float = 20
    overturned: float = 8
    unchecked: int = 0
    """Rankings since the last one that was read twice."""

    def trust_once(self) -> bool:
        """Whether the next ranking may do without a second reading. Now and then it may not."""
        self.unchecked = (self.unchecked + 1) % _CHECK_EVERY
        return self.overturned < _STEADY_BELOW * self.pairs and self.unchecked > 0

    def compare(self, first: Mapping[int, float], second: Judgment, shown: tuple[int, ...]) -> None:
        again = second.relevance or {p: 1 / place for place, p in enumerate(second.order, 1)}
        scored = sorted((p for p in shown if first.get(p)), key=lambda p: -first[p])
        least, most = _TELLING_LEADS
        for leader, other in combinations(scored, 2):
            is_decided = again.get(leader, 0) != again.get(other, 0)
            if is_decided and least <= round(first[leader] - first[other], 4) <= most:
                self.pairs += 1
                self.overturned += again.get(leader, 0) < again.get(other, 0)
                self.unchecked = 0
        kept = min(1, _PAIRS_REMEMBERED / self.pairs)
        self.pairs, self.overturned = self.pairs * kept, self.overturned * kept
