"""The classic sliding window: one call after another, from the back of the pool to the front."""

from collections.abc import Sequence

from .base import Ranked, Rounds, Settings, Strategy
from .sampling import rank_windows


def sliding(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    order = list(pool)
    for start in [*range(len(order) - settings.window, 0, -settings.step), 0]:
        window = order[start : start + settings.window]
        (judgment,) = yield from rank_windows([window], [len(window)], [settings.samples])
        if judgment:
            order[start : start + settings.window] = judgment.completed(window)
    return Ranked(order, len(order))


STRATEGY = Strategy(rounds=sliding, calls_at_once=lambda pool, window: 1)
