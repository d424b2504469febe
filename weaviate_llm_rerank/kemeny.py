"""Kemeny consensus: the order that disagrees least with several others."""

from collections.abc import Sequence
from itertools import combinations

_EXACT_UP_TO = 8

Margins = dict[int, dict[int, int]]


def kemeny(rankings: Sequence[Sequence[int]], prior: Sequence[int]) -> list[int]:
    """The order of `prior`'s items that disagrees least with `rankings`, then with `prior`.

    A ranking puts what it names above what it leaves out. The result is exact unless more than
    eight items are in one cycle; then it is one that no single move improves.
    """
    places = [{item: place for place, item in enumerate(ranking)} for ranking in rankings]
    size = len(prior)
    margins: Margins = {item: {item: 0} for item in prior}
    for first, second in combinations(prior, 2):
        gaps = [place.get(second, size) - place.get(first, size) for place in places]
        votes = sum((gap > 0) - (gap < 0) for gap in gaps)
        # One vote outweighs all of the prior's pairs together.
        margins[first][second] = votes * size * size + 1
        margins[second][first] = -margins[first][second]
    return [
        item
        for cycle in _cycles(margins)
        for item in (_exact if len(cycle) <= _EXACT_UP_TO else _improved)(cycle, margins)
    ]


def _cycles(margins: Margins) -> list[list[int]]:
    """Groups that each beat all later ones, and so can be ordered apart."""
    wins = {item: sum(margin > 0 for margin in row.values()) for item, row in margins.items()}
    cycles: list[list[int]] = [[]]
    lost_to_later = 0
    for place, item in enumerate(sorted(wins, key=lambda item: -wins[item])):
        cycles[-1].append(item)
        lost_to_later += len(wins) - 1 - place - wins[item]
        if lost_to_later == 0:
            cycles.append([])
    return cycles[:-1]


def _exact(items: list[int], margins: Margins) -> list[int]:
    best: dict[frozenset[int], tuple[int, list[int]]] = {frozenset(): (0, [])}
    for size in range(1, len(items) + 1):
        for group in map(frozenset, combinations(items, size)):
            best[group] = max(
                (best[rest][0] + sum(margins[lead][item] for item in rest), [lead, *best[rest][1]])
                for lead in group
                for rest in [group - {lead}]
            )
    return best[frozenset(items)][1]


def _improved(items: list[int], margins: Margins) -> list[int]:
    # Starting from summed margins keeps every pair on which all rankings agree.
    order = sorted(items, key=lambda item: -sum(margins[item][other] for other in items))
    moved = True
    while moved:
        moved = False
        for item in items:
            place = order.index(item)
            order.pop(place)
            gains = [0]
            for other in order:
                gains.append(gains[-1] + margins[other][item])
            if max(gains) > gains[place]:
                place, moved = gains.index(max(gains)), True
            order.insert(place, item)
    return order
