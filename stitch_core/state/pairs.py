"""A table of pairs, which can also list the pairs of each end."""

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import distinct, grown, mix_columns
from stitch_core.base.types import Keys, Mask, Slots
from stitch_core.state.index import Index
from stitch_core.state.lists import Members
from stitch_core.state.table import Table


class Pairs:
    """A table with a row for each pair of a key in `left` and a key in `right`, which may be the same index.

    Only `table` is stored. `ends` gives the slots of each pair's two keys, and `of_left` and `of_right` give the pairs
    of each such slot. They hold slots, so a pair must be removed before either of its keys is.
    """

    def __init__(
        self,
        columns: list[tuple[str, str] | tuple[str, str, tuple[int]]],
        left: Index,
        right: Index,
        item: DTypeLike | None = None,
    ) -> None:
        self.table = Table(np.dtype([("first", "u8"), ("second", "u8"), *columns], align=True), item=item)
        self.ends: Slots = np.zeros((0, 2), np.int64)  # by the pair's slot, the slots of its two ends
        self.of_left = Members()
        self.of_right = self.of_left if left is right else Members()
        self._left, self._right = left, right

    def restore(self) -> None:
        """Rebuild `ends`, `of_left` and `of_right` after the tables were loaded."""
        self._attach(self.table.slots())

    def find(self, first: Keys, second: Keys) -> Slots:
        """The slot of each pair of keys, or ABSENT."""
        return self.table.find(mix_columns(first, second))

    def claim(self, first: Keys, second: Keys) -> tuple[Slots, Mask]:
        """Add the pairs of keys that are absent. Returns each pair's slot, and whether the pair was added."""
        slots, added = self.table.claim(mix_columns(first, second))
        self.table.rows["first"][slots], self.table.rows["second"][slots] = first, second
        self._attach(slots[added])
        return slots, added

    def between(self, a: Slots, b: Slots) -> Slots:
        """Like `find`, given the slots of the two ends in either order. Only for pairs within one index."""
        return self.find(*self._ordered(a, b))

    def join(self, a: Slots, b: Slots) -> Slots:
        """Like `claim`, given the slots of the two ends in either order. Returns only the pairs' slots."""
        return self.claim(*self._ordered(a, b))[0]

    def _ordered(self, a: Slots, b: Slots) -> tuple[Keys, Keys]:
        """The keys of the two ends, the lower first, which is how a pair within one index is stored."""
        a_keys, b_keys = self._left.keys[a], self._left.keys[b]
        return np.minimum(a_keys, b_keys), np.maximum(a_keys, b_keys)

    def remove(self, slots: Slots) -> None:
        self.of_left.discard(self.ends[slots, 0], slots)
        self.of_right.discard(self.ends[slots, 1], slots)
        self.table.remove(slots)

    def around(self, left_slots: Slots) -> Slots:
        """The distinct slots of all pairs that have an end in `left_slots`."""
        return distinct(self.of_left.get(left_slots).items).astype(np.int64)

    def _attach(self, slots: Slots) -> None:
        self.ends = grown(self.ends, self.table.span)
        self.ends[slots, 0] = self._left.find(self.table.rows["first"][slots])
        self.ends[slots, 1] = self._right.find(self.table.rows["second"][slots])
        self.of_left.add(self.ends[slots, 0], slots)
        self.of_right.add(self.ends[slots, 1], slots)
