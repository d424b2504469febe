"""Autocut: drop what the model found irrelevant."""

from collections.abc import Collection


def cut(
    order: list[int], irrelevant: Collection[int], min_results: int
) -> tuple[list[int], list[int]]:
    """Those kept and those dropped. The first irrelevant ones stay, to make up `min_results`."""
    others = [position for position in order if position in irrelevant]
    dropped = others[max(0, min_results - (len(order) - len(others))) :]
    gone = set(dropped)
    return [position for position in order if position not in gone], dropped
