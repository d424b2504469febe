"""Strategies decide what to ask, and in which round. They do no I/O and read no clock."""

from importlib import import_module

from .base import Strategy

STRATEGIES: dict[str, Strategy] = {
    name: import_module(f".{name}", __name__).STRATEGY
    for name in ("tournament", "sliding", "pointwise", "pairwise")
}
