"""The classic sliding window: one call after another, from the back of the pool to the front."""

from collections.abc import Sequence

from .consensus import rank_windows
from .questions import Outcome, Plan, Rounds


def sliding(pool: Sequence[int], plan: Plan) -> Rounds[Outcome]:
    order = list(pool)
    for start in [*range(len(order) - plan.window, 0, -plan.step), 0]:
        window = order[start : start + plan.window]
        (verdict,) = yield from rank_windows([window], [len(window)], [plan.samples])
        if verdict:
            order[start : start + plan.window] = verdict.order(window)
    return Outcome(order, len(order))
