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
    nearest value between its neighbours'. Unknown values after the last known one stay unknown.
    """
    # `runs[n]` is the length of the longest falling run that starts at n, by patience sorting.
    runs, lowest_starts = dict[int, int](), list[float]()
    for place in reversed(range(len(relevance))):
        if (value := relevance[place]) is not None:
            runs[place] = length = bisect_right(lowest_starts, value)
            lowest_starts[length : length + 1] = [value]
    kept, above, wanted = dict[int, float](), 1.0, len(lowest_starts) - 1
    starts: dict[int, list[int]] = {}
    for place in runs:
        starts.setdefault(runs[place], []).append(place)
    for length in range(wanted, -1, -1):  # Of equally long runs, the last starts highest.
        place = next(n for n in starts[length] if (relevance[n] or 0) <= above)
        kept[place] = above = relevance[place] or 0

    values: list[float | None] = []
    below: float | None = None
    for place in reversed(range(len(relevance))):
        below = kept.get(place, below)
        values.append(max((v for v in (relevance[place], below) if v is not None), default=None))
    return list(
        accumulate(reversed(values), lambda a, b: b if a is None or b is None else min(a, b))
    )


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
