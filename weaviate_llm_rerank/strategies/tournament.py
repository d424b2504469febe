"""Heats side by side, then a final: few rounds, many calls in each, short answers."""

from collections.abc import Callable, Sequence
from math import ceil, log2

from .consensus import rank_windows
from .questions import Outcome, Plan, Question, Rounds, by_score

_FEWEST_SURVIVORS = 4
"""From each heat. So a judge that never errs gets this many places exactly right."""
_MOST_PASSES = 3

Seeding = Callable[[Sequence[int]], list[int]]


def tournament(pool: Sequence[int], plan: Plan) -> Rounds[Outcome]:
    if len(pool) <= plan.window:
        (verdict,) = yield from rank_windows([pool], [plan.depth], [plan.samples])
        if verdict is None:
            return Outcome(list(pool), plan.depth)
        # A model that names more than it was asked for has settled the next page too.
        extra = len(verdict.named) if plan.samples == 1 else 0
        return Outcome(verdict.order(pool), max(plan.depth, extra))

    order, contenders = list(pool), len(pool)
    places: dict[int, int] = {}
    unread = set(pool)
    while contenders > plan.window:
        order[:contenders], contenders = yield from _heats(order[:contenders], plan, places, unread)
        if len(unread) == len(pool):  # No heat was answered, so a final would fare no better.
            return Outcome(list(pool), plan.depth)

    def seeded(window: Sequence[int]) -> list[int]:
        """Settles a tied vote. A place in a heat is worth as much as halving a first-stage rank."""
        return sorted(window, key=lambda passage: places[passage] + log2(passage + 2))

    if plan.depth <= plan.window // 2:
        order[:contenders] = yield from _final(order[:contenders], seeded, plan, unread)
    else:
        yield from _overlapping_finals(order, seeded, plan)
    return Outcome(order, plan.depth)


def _heats(
    field: list[int], plan: Plan, places: dict[int, int], unread: set[int]
) -> Rounds[tuple[list[int], int]]:
    """The field with every heat's best in front, and how many of them go on."""
    number = ceil(len(field) / plan.window)
    heats = [field[first::number] for first in range(number)]  # Dealt, to be equally strong.
    fewest = min(_FEWEST_SURVIVORS, plan.window // 2)
    survivors = max(number * fewest, min(plan.window, number * plan.depth))
    count = ceil(max(survivors, 2 * plan.depth) / number)
    if plan.finds_cut:
        count = max(count, plan.depth)
    verdicts = yield [Question(tuple(heat), min(count, len(heat)), is_last=False) for heat in heats]

    irrelevant: set[int] = set()
    for heat, verdict in zip(heats, verdicts, strict=True):
        ranked = verdict.order(heat) if verdict else heat
        places.update({passage: place for place, passage in enumerate(ranked)})
        if verdict:
            unread.difference_update(heat)
        if verdict and verdict.relevant is not None:
            irrelevant.update(set(heat) - verdict.relevant)
    return sorted(field, key=lambda p: (p in irrelevant, places[p], p)), survivors


def _final(
    finalists: list[int], seeded: Seeding, plan: Plan, unread: set[int]
) -> Rounds[list[int]]:
    (verdict,) = yield from rank_windows([seeded(finalists)], [plan.depth], [plan.samples])
    if verdict:
        return verdict.order(finalists)
    # A passage that made a content filter reject its heat gets the final rejected too.
    cleared = [passage for passage in finalists if passage not in unread]
    if 1 < len(cleared) < len(finalists):
        (verdict,) = yield from rank_windows([seeded(cleared)], [plan.depth], [plan.samples])
    ranked = enumerate(verdict.order(cleared) if verdict else ())
    return by_score(finalists, {passage: -place for place, passage in ranked})


def _overlapping_finals(order: list[int], seeded: Seeding, plan: Plan) -> Rounds[None]:
    """Refine more places than one final can: rank adjacent windows, then those across the seams."""
    half = plan.window // 2
    starts = list(range(0, min(plan.depth + half, len(order) - 1), 2 * half))
    for number in range(_MOST_PASSES):
        windows = [order[start : start + 2 * half] for start in starts]
        verdicts = yield from rank_windows(
            [seeded(window) for window in windows],
            [len(window) for window in windows],
            [1 if start else plan.samples for start in starts],
        )
        unsure = set()
        for start, window, verdict in zip(starts, windows, verdicts, strict=True):
            if verdict is None:
                continue
            ranked = order[start : start + len(window)] = verdict.order(window)
            # A passage that crossed the middle and reached the edge may belong beyond it.
            if number == 0 or ranked[0] not in window[:half]:
                unsure.add(start - half)
            if number == 0 or ranked[-1] in window[:half]:
                unsure.add(start + half)
        starts = sorted(s for s in unsure if 0 <= s < min(plan.depth, len(order) - half))
        if not starts:
            return
