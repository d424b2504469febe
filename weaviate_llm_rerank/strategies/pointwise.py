"""Score every passage on its own, in one round."""

from collections.abc import Sequence

from ..judgments import by_score, mean_relevance, windows_of
from .base import Ranked, Rounds, Settings, Strategy


def pointwise(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    judgments = yield windows_of(pool, 1)
    return Ranked(by_score(pool, mean_relevance(judgments)), len(pool))


STRATEGY = Strategy(rounds=pointwise, calls_at_once=lambda pool, window: pool, asks_for="score")
