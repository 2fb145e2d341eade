"""The keys of an index in ascending order, for range scans that cost far less than a pass over the index."""

import numpy as np

from stitch_core.base.arrays import distinct, grown
from stitch_core.base.types import Keys
from stitch_core.state.index import ABSENT, Index


class KeyOrder:
    """A sorted copy of the keys, made at the first scan, and again only when a good part of them has changed."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._sorted: Keys | None = None
        self._added: Keys = np.zeros(0, np.uint64)  # since the copy was made, up to `_added_count`
        self._added_count = self._removed_count = 0

    def note_added(self, keys: Keys) -> None:
        if self._sorted is not None:
            start, self._added_count = self._added_count, self._added_count + len(keys)
            self._added = grown(self._added, self._added_count)
            self._added[start : self._added_count] = keys
            self._drop_if_outdated()

    def note_removed(self, count: int) -> None:
        self._removed_count += count
        self._drop_if_outdated()

    def between(self, first: int, last: int, limit: int) -> Keys:
        """The lowest `limit` keys from `first` to `last`, both included, ascending."""
        if self._sorted is None:
            self._sorted = np.sort(self._index.keys[self._index.slots()])
            self._added_count = self._removed_count = 0
        low, high = np.uint64(first), np.uint64(last)
        older = self._sorted[np.searchsorted(self._sorted, low) : np.searchsorted(self._sorted, high, "right")]
        newer = self._added[: self._added_count]
        keys = distinct(np.append(older[: limit + self._removed_count], newer[(newer >= low) & (newer <= high)]))
        return keys[Index.find(self._index, keys) != ABSENT][:limit]  # type: ignore[no-any-return]

    def _drop_if_outdated(self) -> None:
        if self._sorted is not None and self._added_count + self._removed_count > len(self._sorted) // 8:
            self._sorted = None
