"""What a model is asked to judge, what it says, and how several judgments become one. Pure.

Passages are named by their position in the pool.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from .kemeny import kemeny


@dataclass(frozen=True)
class Window:
    """The passages of one prompt, and how many of the best the model is to name."""

    passages: tuple[int, ...]
    count: int = 1
    is_last: bool = True
    """No later round needs this answer."""


@dataclass(frozen=True)
class Judgment:
    order: tuple[int, ...]
    """Best first. The model left the window's other passages open."""
    relevance: Mapping[int, float] = field(default_factory=dict)
    """From 0 to 1, where the model gave scores."""
    relevant: frozenset[int] | None = None
    """`None` if the model marked nothing as irrelevant."""
    repaired: bool = False
    is_coarse: bool = False
    """The scores are grades or certainties, on which different passages may well agree."""

    def completed(self, passages: Sequence[int]) -> list[int]:
        """All of `passages`, with those left open in the order given."""
        return list(dict.fromkeys([*self.order, *passages]))


def merge(prior: Sequence[int], judgments: Sequence[Judgment | None]) -> Judgment | None:
    """By mean relevance if every passage named has one, else by vote. `prior` settles ties."""
    if not (given := [judgment for judgment in judgments if judgment]):
        return None
    scores: dict[int, list[float]] = {}
    for judgment in given:
        for passage, score in judgment.relevance.items():
            scores.setdefault(passage, []).append(score)
    relevance = {passage: fmean(values) for passage, values in scores.items()}
    named = {passage for judgment in given for passage in judgment.order}
    order = [passage for passage in prior if passage in named]
    if named <= relevance.keys():
        return Judgment(tuple(by_score(order, relevance)), relevance)
    if len(given) == 1:
        return Judgment(given[0].order, relevance)
    return Judgment(tuple(kemeny([judgment.order for judgment in given], order)), relevance)


def irrelevant_after(
    before: frozenset[int], windows: Sequence[Window], judgments: Sequence[Judgment | None]
) -> frozenset[int]:
    """The irrelevant passages after one more round. That round decides, and a tie keeps one."""
    votes: Counter[int] = Counter()
    for window, judgment in zip(windows, judgments, strict=True):
        if judgment and judgment.relevant is not None:
            votes.update({p: 1 if p in judgment.relevant else -1 for p in window.passages})
        elif judgment:
            votes.update(judgment.order)
    return before.difference(votes).union(p for p, balance in votes.items() if balance < 0)


def by_score(passages: Sequence[int], scores: Mapping[int, float]) -> list[int]:
    """Best first. A passage with no score keeps its place."""
    ranked = iter(sorted((p for p in passages if p in scores), key=lambda p: -scores[p]))
    return [next(ranked) if passage in scores else passage for passage in passages]
