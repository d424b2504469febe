"""Heats side by side, then a final: few rounds, many calls in each, short answers."""

from collections.abc import Callable, Sequence
from math import ceil, log2

from ..judgments import Window, by_score
from .base import Ranked, Rounds, Settings, Strategy
from .sampling import rank_windows

_FEWEST_SURVIVORS = 4
"""From each heat. So a judge that never errs gets this many places exactly right."""
_MOST_PASSES = 3

Seeding = Callable[[Sequence[int]], list[int]]


def tournament(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    if len(pool) <= settings.window:
        (judgment,) = yield from rank_windows([pool], [settings.depth], [settings.samples])
        if judgment is None:
            return Ranked(list(pool), settings.depth)
        # A model that names more than it was asked for has settled the next page too.
        extra = len(judgment.order) if settings.samples == 1 else 0
        return Ranked(judgment.completed(pool), max(settings.depth, extra))

    order, contenders = list(pool), len(pool)
    places: dict[int, int] = {}
    unread = set(pool)
    while contenders > settings.window:
        order[:contenders], contenders = yield from _heats(
            order[:contenders], settings, places, unread
        )
        if len(unread) == len(pool):  # No heat was answered, so a final would fare no better.
            return Ranked(list(pool), settings.depth)

    def seeded(window: Sequence[int]) -> list[int]:
        """Settles a tied vote. A place in a heat is worth as much as halving a first-stage rank."""
        return sorted(window, key=lambda passage: places[passage] + log2(passage + 2))

    if settings.depth <= settings.window // 2:
        order[:contenders] = yield from _final(order[:contenders], seeded, settings, unread)
    else:
        yield from _overlapping_finals(order, seeded, settings)
    return Ranked(order, settings.depth)


def _heats(
    field: list[int], settings: Settings, places: dict[int, int], unread: set[int]
) -> Rounds[tuple[list[int], int]]:
    """The field with every heat's best in front, and how many of them go on."""
    number = ceil(len(field) / settings.window)
    heats = [field[first::number] for first in range(number)]  # Dealt, to be equally strong.
    fewest = min(_FEWEST_SURVIVORS, settings.window // 2)
    survivors = max(number * fewest, min(settings.window, number * settings.depth))
    count = ceil(max(survivors, 2 * settings.depth) / number)
    if settings.finds_cut:
        count = max(count, settings.depth)
    judgments = yield [Window(tuple(heat), min(count, len(heat)), is_last=False) for heat in heats]

    irrelevant: set[int] = set()
    for heat, judgment in zip(heats, judgments, strict=True):
        ranked = judgment.completed(heat) if judgment else heat
        places.update({passage: place for place, passage in enumerate(ranked)})
        if judgment:
            unread.difference_update(heat)
        if judgment and judgment.relevant is not None:
            irrelevant.update(set(heat) - judgment.relevant)
    return sorted(field, key=lambda p: (p in irrelevant, places[p], p)), survivors


def _final(
    finalists: list[int], seeded: Seeding, settings: Settings, unread: set[int]
) -> Rounds[list[int]]:
    (judgment,) = yield from rank_windows([seeded(finalists)], [settings.depth], [settings.samples])
    if judgment:
        return judgment.completed(finalists)
    # A passage that made a content filter reject its heat gets the final rejected too.
    cleared = [passage for passage in finalists if passage not in unread]
    if 1 < len(cleared) < len(finalists):
        (judgment,) = yield from rank_windows(
            [seeded(cleared)], [settings.depth], [settings.samples]
        )
    ranked = enumerate(judgment.completed(cleared) if judgment else ())
    return by_score(finalists, {passage: -place for place, passage in ranked})


def _overlapping_finals(order: list[int], seeded: Seeding, settings: Settings) -> Rounds[None]:
    """Refine more places than one final can: rank adjacent windows, then those across the seams."""
    half = settings.window // 2
    starts = list(range(0, min(settings.depth + half, len(order) - 1), 2 * half))
    for number in range(_MOST_PASSES):
        windows = [order[start : start + 2 * half] for start in starts]
        judgments = yield from rank_windows(
            [seeded(window) for window in windows],
            [len(window) for window in windows],
            [1 if start else settings.samples for start in starts],
        )
        unsure = set()
        for start, window, judgment in zip(starts, windows, judgments, strict=True):
            if judgment is None:
                continue
            ranked = order[start : start + len(window)] = judgment.completed(window)
            # A passage that crossed the middle and reached the edge may belong beyond it.
            if number == 0 or ranked[0] not in window[:half]:
                unsure.add(start - half)
            if number == 0 or ranked[-1] in window[:half]:
                unsure.add(start + half)
        starts = sorted(s for s in unsure if 0 <= s < min(settings.depth, len(order) - half))
        if not starts:
            return


STRATEGY = Strategy(
    rounds=tournament, calls_at_once=lambda pool, window: max(2, pool / window), samples=2
)
