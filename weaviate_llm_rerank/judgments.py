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


def windows_of(passages: Sequence[int], size: int) -> list[Window]:
    return [Window(tuple(passages[n : n + size])) for n in range(0, len(passages), size)]


@dataclass(frozen=True)
class Judgment:
    order: tuple[int, ...]
    """Best first. The model left the window's other passages open."""
    relevance: Mapping[int, float] = field(default_factory=dict)
    """From 0 to 1, where the model gave scores. It is 0 for a passage left out as too weak."""
    merit: Mapping[int, float] = field(default_factory=dict)
    """What orders passages across windows: relevance, or its mix with the fit to instructions."""
    relevant: frozenset[int] | None = None
    """`None` if the model marked nothing as irrelevant."""
    repaired: bool = False
    is_coarse: bool = False
    """The scores are grades or certainties, on which different passages may well agree."""

    def completed(self, passages: Sequence[int]) -> list[int]:
        """All of `passages`, with those left open in the order given."""
        return list(dict.fromkeys([*self.order, *passages]))


def merge(prior: Sequence[int], judgments: Sequence[Judgment | None]) -> Judgment | None:
    """Several readings of one window as one, by vote. `prior` settles ties."""
    given = [judgment for judgment in judgments if judgment]
    if len(given) <= 1:
        return next(iter(given), None)
    named = {passage for judgment in given for passage in judgment.order}
    merit = _means([judgment.merit for judgment in given])
    order = kemeny([judgment.order for judgment in given], [p for p in prior if p in named])
    return Judgment(tuple(order), mean_relevance(given), merit)


def mean_relevance(judgments: Sequence[Judgment | None]) -> dict[int, float]:
    return _means([judgment.relevance for judgment in judgments if judgment])


def _means(readings: Sequence[Mapping[int, float]]) -> dict[int, float]:
    values: dict[int, list[float]] = {}
    for reading in readings:
        for passage, value in reading.items():
            values.setdefault(passage, []).append(value)
    return {passage: fmean(own) for passage, own in values.items()}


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
