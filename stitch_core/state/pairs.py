"""A table of pairs, which can also list the pairs of each end."""

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import distinct, grown, mix_columns
from stitch_core.base.types import Array
from stitch_core.state.index import Index
from stitch_core.state.lists import Members
from stitch_core.state.table import Table


class Pairs:
    """Rows that join a key of `left` to a key of `right`. A pair is removed before either of its ends."""

    def __init__(
        self,
        columns: list[tuple[str, str] | tuple[str, str, tuple[int]]],
        left: Index,
        right: Index,
        item: DTypeLike | None = None,
    ) -> None:
        self.table = Table(np.dtype([("first", "u8"), ("second", "u8"), *columns], align=True), item=item)
        self.ends: Array = np.zeros((0, 2), np.int64)  # by slot, the slots of its two ends
        self.of_left = Members()
        self.of_right = self.of_left if left is right else Members()
        self._left, self._right = left, right

    def restore(self) -> None:
        self._attach(self.table.slots())

    def find(self, first: Array, second: Array) -> Array:
        return self.table.find(mix_columns(first, second))

    def claim(self, first: Array, second: Array) -> tuple[Array, Array]:
        slots, added = self.table.claim(mix_columns(first, second))
        self.table.rows["first"][slots], self.table.rows["second"][slots] = first, second
        self._attach(slots[added])
        return slots, added

    def between(self, a: Array, b: Array) -> Array:
        """`find` by the slots of the ends, for pairs within one index, where the lower key is first."""
        return self.find(*self._ordered(a, b))

    def join(self, a: Array, b: Array) -> Array:
        """`claim`, in the same way."""
        return self.claim(*self._ordered(a, b))[0]

    def _ordered(self, a: Array, b: Array) -> tuple[Array, Array]:
        a, b = self._left.keys[a], self._left.keys[b]
        return np.minimum(a, b), np.maximum(a, b)

    def remove(self, slots: Array) -> None:
        self.of_left.discard(self.ends[slots, 0], slots)
        self.of_right.discard(self.ends[slots, 1], slots)
        self.table.remove(slots)

    def around(self, left_slots: Array) -> Array:
        """The distinct slots of the pairs of these ends."""
        return distinct(self.of_left.get(left_slots).items).astype(np.int64)

    def _attach(self, slots: Array) -> None:
        self.ends = grown(self.ends, self.table.span)
        self.ends[slots, 0] = self._left.find(self.table.rows["first"][slots])
        self.ends[slots, 1] = self._right.find(self.table.rows["second"][slots])
        self.of_left.add(self.ends[slots, 0], slots)
        self.of_right.add(self.ends[slots, 1], slots)
