"""Keep the best answer near the top, whatever instructions and rules prefer."""

from collections.abc import Collection, Sequence

from .effects import RuleEffects


def guarded(
    order: list[int],
    leaders: Sequence[int],
    irrelevant: Collection[int],
    effects: RuleEffects,
    places: int,
) -> list[int]:
    """`order`, with the first of `leaders` that is not buried within `places`, after any pins."""
    best = next((position for position in leaders if position not in effects.buried), None)
    latest = max(places - 1, len(effects.pinned))
    if not places or best is None or best in irrelevant or order.index(best) <= latest:
        return order
    others = [position for position in order if position != best]
    return [*others[:latest], best, *others[latest:]]
