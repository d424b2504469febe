"""What has been learnt of a model's scores: whether it gives any, and whether they are steady."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from ..judgments import Judgment
from ..prompts.tasks import Form

_TELLING_LEADS = (0.1, 0.3)
"""Any model may overturn a smaller lead in relevance, and even a noisy one keeps a larger."""
_STEADY_BELOW = 0.1
"""A capable model's recorded finals overturn 1% of such leads, and a simulated 7B model's 25%."""
_PAIRS_REMEMBERED = 300
_CHECK_EVERY = 25
_MOST_MISSES = 3


@dataclass
class Scoring:
    misses: int = 0
    """Replies in a row that were to give scores, and did not."""
    gives_only_orders: bool = False
    keeps_to_scale: bool = False
    # Leads in the first scores that a second reading, such as a final, has tested and overturned.
    # Until there is evidence, a model counts as unsteady.
    pairs: float = 20
    overturned: float = 8
    unchecked: int = 0
    """Rankings since the last one that was read twice."""

    @property
    def keeps_missing(self) -> bool:
        return self.misses >= _MOST_MISSES

    def note(self, form: Form, *, were_asked_for: bool) -> None:
        if form.kind == "scores":
            self.misses, self.gives_only_orders = 0, False
            return
        if were_asked_for:
            self.misses += 1
        if self.keeps_missing and form.kind == "order":
            self.gives_only_orders = True

    def count_ranking(self) -> None:
        self.unchecked = (self.unchecked + 1) % _CHECK_EVERY

    @property
    def is_trusted(self) -> bool:
        """Whether this ranking may do without a second reading. Now and then it may not."""
        is_steady = self.overturned < _STEADY_BELOW * self.pairs
        return is_steady and self.unchecked > 0 and not self.gives_only_orders

    def compare(self, first: Mapping[int, float], second: Judgment, shown: tuple[int, ...]) -> None:
        self.keeps_to_scale |= any(value >= 0.3 for value in second.relevance.values())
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
