"""Strategies decide what to ask, and in which round. They do no I/O and read no clock."""

from .pairwise import pairwise
from .pointwise import pointwise
from .sliding import sliding
from .tournament import tournament

STRATEGIES = {
    strategy.__name__: strategy for strategy in (tournament, sliding, pointwise, pairwise)
}
