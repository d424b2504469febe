"""Compare passages two at a time, in both orders: a quicksort whose comparisons run in parallel."""

from collections.abc import Sequence
from itertools import combinations, groupby

from ..judgments import Window
from .base import Ranked, Rounds, Settings, Strategy

_ALL_PAIRS_UP_TO = 7


def pairwise(pool: Sequence[int], settings: Settings) -> Rounds[Ranked]:
    groups = [list(pool)]  # Each group beats the next; its own members are not yet ordered.
    while undecided := _undecided(groups, settings.depth):
        pairs = [pair for index in undecided for pair in _pairs(groups[index])]
        judgments = yield [Window(order) for pair in pairs for order in (pair, pair[::-1])]
        if not any(judgments):
            break
        defeats = set()
        for (earlier, later), *both in zip(pairs, judgments[::2], judgments[1::2], strict=True):
            # Where the two orders disagree, first-stage order decides.
            winners = {judgment.order[0] for judgment in both if judgment}
            defeats.add((earlier, later) if winners == {later} else (later, earlier))
        for index in reversed(undecided):
            groups[index : index + 1] = _split(groups[index], defeats)
    return Ranked([passage for group in groups for passage in group], settings.depth)


def _undecided(groups: list[list[int]], depth: int) -> list[int]:
    indexes, place = [], 0
    for index, group in enumerate(groups):
        if place < depth and len(group) > 1:
            indexes.append(index)
        place += len(group)
    return indexes


def _pivots(group: list[int]) -> list[int]:
    if len(group) <= _ALL_PAIRS_UP_TO:
        return group
    return [group[len(group) * quarter // 4] for quarter in (1, 2, 3)]


def _pairs(group: list[int]) -> list[tuple[int, int]]:
    pivots = _pivots(group)
    others = [passage for passage in group if passage not in pivots]
    against_pivots = [(min(a, b), max(a, b)) for a in others for b in pivots]
    return [*combinations(pivots, 2), *against_pivots]


def _split(group: list[int], defeats: set[tuple[int, int]]) -> list[list[int]]:
    """Group by the number of pivots lost to, which one wrong answer changes by only one."""
    pivots = _pivots(group)

    def tier(passage: int) -> tuple[int, int]:
        losses = sum((passage, pivot) in defeats for pivot in pivots)
        return losses, passage if passage in pivots else -1

    return [list(members) for _, members in groupby(sorted(group, key=tier), key=tier)]


STRATEGY = Strategy(rounds=pairwise, calls_at_once=lambda pool, window: 6 * pool, can_cut=False)
