"""What strategies ask and are told. Passages are named by their first-stage position."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    """Name the best `count` of these passages. About a single passage: score it."""

    passages: tuple[int, ...]
    count: int = 1
    is_last: bool = True
    """No later round needs this answer."""


@dataclass(frozen=True)
class Verdict:
    named: tuple[int, ...]
    """Best first. The model left the others open."""
    relevant: frozenset[int] | None = None
    """`None` if the model marked nothing as irrelevant."""
    score: float | None = None
    repaired: bool = False
    is_coarse: bool = False
    """The score is a grade or a certainty, on which different passages may well agree."""

    def order(self, passages: Sequence[int]) -> list[int]:
        """All of `passages`, with those left open in the order given."""
        return list(dict.fromkeys([*self.named, *passages]))


Rounds = Generator[list[Question], Sequence[Verdict | None], T]
"""Yields rounds of independent questions, and is sent a verdict for each, or `None`."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    depth: int
    """How many places are wanted."""
    window: int = 20
    step: int = 10
    samples: int = 1
    finds_cut: bool = False
    """Verdicts say where relevance ends, so it pays to let heats name more."""


@dataclass(frozen=True)
class Outcome:
    order: list[int]
    settled: int
    """How many leading places were decided. The rest is a best guess."""


def by_score(passages: Sequence[int], scores: Mapping[int, float]) -> list[int]:
    """Best first. A passage with no score keeps its place."""
    ranked = iter(sorted((p for p in passages if p in scores), key=lambda p: -scores[p]))
    return [next(ranked) if passage in scores else passage for passage in passages]
