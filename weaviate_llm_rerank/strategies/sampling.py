"""Permutation self-consistency: rank a window in several input orders, and merge the results."""

import random
from collections.abc import Sequence

from ..judgments import Judgment, Window, merge
from .base import Rounds


def rank_windows(
    windows: Sequence[Sequence[int]], counts: Sequence[int], samples: Sequence[int]
) -> Rounds[list[Judgment | None]]:
    """One round that gives each window one merged judgment."""
    asked = []
    for window, count, times in zip(windows, counts, samples, strict=True):
        # A vote on the last places needs to know who only just missed them.
        spare = count // 5 if times > 1 else 0
        orders = input_orders(window, times)
        asked.append([Window(order, min(count + spare, len(window))) for order in orders])
    answers = iter((yield [each for shown in asked for each in shown]))
    return [
        merge(window, [next(answers) for _ in shown])
        for window, shown in zip(windows, asked, strict=True)
    ]


def input_orders(window: Sequence[int], samples: int) -> list[tuple[int, ...]]:
    """Seeded orders, each followed by its reverse so that position bias cancels."""
    shuffler, order = random.Random(0), tuple(window)
    orders: list[tuple[int, ...]] = []
    while len(orders) < samples:
        orders += [order, order[::-1]]
        order = tuple(shuffler.sample(order, len(order)))
    return list(dict.fromkeys(orders[:samples]))
