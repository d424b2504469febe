"""Score every passage on its own, in one round."""

from collections.abc import Sequence

from ..judgments import Window, by_score, mean_relevance
from .base import Ranked, Rounds, Settings, Strategy


def pointwise(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    judgments = yield [Window((passage,)) for passage in pool]
    return Ranked(by_score(pool, mean_relevance(judgments)), len(pool))


STRATEGY = Strategy(rounds=pointwise, calls_at_once=lambda pool, window: pool, asks_for="score")
