"""Hand a scorer, such as a cross-encoder, the whole pool at once. No option chooses this."""

from collections.abc import Sequence

from ..judgments import by_score, windows_of
from .base import Ranked, Rounds, Settings, Strategy

_BATCH = 1000
"""The most that Voyage's API takes, and that Cohere recommends."""


def batched(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    judgments = yield windows_of(pool, _BATCH)
    merit = {p: score for each in judgments if each for p, score in each.merit.items()}
    return Ranked(by_score(pool, merit), len(pool))


STRATEGY = Strategy(
    rounds=batched, calls_at_once=lambda pool, window: pool / _BATCH, asks_for="score"
)
