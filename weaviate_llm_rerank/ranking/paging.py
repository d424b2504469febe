"""One order for all pages. Pure.

A model is noisy, so ranking the pool anew for page 2 would repeat some hits and lose others. So
the order is built in segments. The first ranks the pool as deep as its page needs. Each later one
ranks only what the earlier ones left open, and is cached under that remainder, whatever the limit.
A place that has been served never changes: a later page only extends the order.
"""

from dataclasses import dataclass, replace

from pydantic import PositiveInt

from ..stores.caching import Entry


class Segment(Entry, frozen=True):
    """A cache entry. It holds positions only, never text."""

    order: list[int]
    ranked_depth: PositiveInt
    """How many leading places were decided. The rest is a best guess."""
    cut: int | None = None
    """Where relevance ends in `order`, if that was reached."""
    leaders: tuple[int, ...] = ()
    """The best by relevance alone, for the guard."""
    repaired: bool = False

    def fits(self, pool: list[int]) -> bool:
        """A stored entry may be corrupt."""
        is_within = 0 <= (self.cut or 0) <= len(pool) and self.ranked_depth <= len(pool)
        return is_within and sorted(self.order) == pool and set(self.leaders) <= set(pool)


@dataclass(frozen=True)
class PartialRanking:
    order: list[int]
    first_order: list[int]
    """The order after the first segment: rougher further down, but the same for every page."""
    leaders: list[int]
    ranked_depth: int = 0
    cut: int | None = None

    @classmethod
    def unjudged(cls, order: list[int]) -> "PartialRanking":
        return cls(order, order, order)

    @property
    def is_judged(self) -> bool:
        return self.ranked_depth > 0

    @property
    def irrelevant(self) -> set[int]:
        return set() if self.cut is None else set(self.order[self.cut :])

    @property
    def _is_short_of_cut(self) -> bool:
        return self.cut is not None and self.ranked_depth < self.cut

    def next_pool(self, depth: int, *, autocut: bool, min_results: int) -> list[int]:
        """What to rank next: the other relevant passages, else all that is left, or nothing."""
        if autocut and self.cut is not None:
            depth = min(depth, max(self.cut, min_results))
        if self.ranked_depth >= depth:
            return []
        return sorted(self.order[self.ranked_depth : self.cut if self._is_short_of_cut else None])

    def extended(self, segment: Segment) -> "PartialRanking":
        start = self.ranked_depth
        order = self.order[:start] + segment.order + self.order[start + len(segment.order) :]
        cut = self.cut
        if segment.cut is not None and (cut is None or self._is_short_of_cut):
            cut = start + segment.cut
        first = self if self.is_judged else PartialRanking(order, order, list(segment.leaders))
        return replace(first, order=order, ranked_depth=start + segment.ranked_depth, cut=cut)

    def within(self, pool: list[int], *, autocut: bool) -> "PartialRanking":
        """This ranking of the start of `pool`, as one of it all. Autocut drops what was pruned."""
        size = len(self.order)
        cuts_pruned = autocut and self.is_judged and self.cut is None
        return replace(
            self,
            order=[pool[place] for place in self.order] + pool[size:],
            first_order=[pool[place] for place in self.first_order] + pool[size:],
            leaders=[pool[place] for place in self.leaders],
            cut=size if cuts_pruned else self.cut,
        )
