"""Scores that follow the order, and stay close to the model's relevance. Pure.

A score depends only on places that are already decided, so it is the same on every page.
"""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate

_LOWEST = 0.001
"""What a relevance of 0 scores."""
_STEP = 1 - 1e-5
"""Separates scores that would be equal."""


def descending(relevance: Sequence[float | None]) -> list[float | None]:
    """The values, made to fall along the list by changing as few of them as possible.

    A final or an instruction may have put a passage out of the order of relevance. It takes the
    nearest value between its neighbours', so `.9 .5 .8 .7` becomes `.9 .8 .8 .7`. An unknown value
    falls as 1 / rank from the one above, and stays unknown if no known one follows.
    """
    kept = _longest_falling_run(relevance)
    floors: list[float | None] = []
    for place in reversed(range(len(relevance))):
        floors.append(kept.get(place, floors[-1] if floors else None))
    values: list[float | None] = []
    above = 1.0
    for place, (value, floor) in enumerate(zip(relevance, reversed(floors), strict=True)):
        if value is None and floor is None:
            values.append(None)
            continue
        wanted = above * max(place, 1) / (place + 1) if value is None else value
        above = max(floor or 0, min(above, wanted))
        values.append(above)
    return values


def _longest_falling_run(values: Sequence[float | None]) -> dict[int, float]:
    """Values by place, found by patience sorting. Of equally long runs, the highest."""
    # Pile n holds the values that start a run of n + 1, from the last, which is also the highest.
    piles: list[list[tuple[int, float]]] = []
    for place in reversed(range(len(values))):
        if (value := values[place]) is not None:
            number = bisect_right(piles, value, key=lambda pile: pile[-1][1])
            if number == len(piles):
                piles.append([])
            piles[number].append((place, value))
    run, above = dict[int, float](), 1.0
    for pile in reversed(piles):
        place, above = next(each for each in pile if each[1] <= above)
        run[place] = above
    return run


def scores_of(
    order: Sequence[int],
    models_order: Sequence[int],
    targets: Sequence[float | None],
    lowered: Collection[int],
) -> list[float]:
    """A score for each place of `order`, which rules and the guard have made of `models_order`.

    `targets` go with `models_order`. A hit that was lifted scores just above the best that it
    overtook, and one that was `lowered` just below the last that overtook it.
    """
    places = {position: place for place, position in enumerate(models_order)}
    unknown = len(models_order)
    own = [places.get(position, unknown) for position in order]
    # A hit takes the target of the model's best among itself and those that it now stands above.
    standing = [unknown if p in lowered else place for p, place in zip(order, own, strict=True)]
    best_to_come = reversed(list(accumulate(reversed(standing), min)))

    scores: list[float] = []
    scale = 1.0  # Where nothing is known, scores fall as 1 / rank from the last one that is.
    for rank, place in enumerate(map(min, own, best_to_come), 1):
        if place == unknown or (target := targets[place]) is None:
            scores.append(scale / rank)
        else:
            ceiling = scores[-1] * _STEP if scores else 1.0
            scores.append(min(ceiling, _LOWEST + (1 - _LOWEST) * target))
            scale = scores[-1] * rank
    return scores
