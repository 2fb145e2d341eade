"""Sets of keys that are stored in the items of a table's rows, so that they go to disk and come back with them."""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, joined, mix_columns, run_bounds
from stitch_core.base.types import Keys, Slots
from stitch_core.state.table import Table

LISTED_KEY = np.dtype([("key", "u8"), ("kind", "u1")])


class KeyLists:
    """For each row of a table whose items are LISTED_KEYs, a set of keys. Lists of several kinds can share a table."""

    def __init__(self, table: Table, kind: int = 0) -> None:
        self.table, self.kind = table, kind

    def get(self, slots: Slots) -> Ragged:
        return of_kind(self.table.items.get(slots), self.kind)

    def add(self, owners: Slots, keys: Keys) -> None:
        """Add `keys[i]` to the set of `owners[i]`. It must not be in that set yet."""
        if not len(owners):
            return
        # Sorted by key as well, so that what is stored does not depend on the order of anyone's slots.
        order = np.argsort(keys)
        order = order[np.argsort(owners[order], kind="stable")]
        added = np.empty(len(keys), LISTED_KEY)
        added["key"], added["kind"] = keys[order], self.kind
        bounds = run_bounds(owners[order])
        slots = owners[order[bounds[:-1]]]
        old = self.table.items.get(slots)
        merged = np.argsort(np.append(old.owners, Ragged(bounds, added).owners), kind="stable")
        self._set(slots, Ragged(old.bounds + bounds, joined([old.items, added]).take(merged)))

    def discard(self, owners: Slots, keys: Keys) -> None:
        """Remove `keys[i]` from the set of `owners[i]`, if it is there."""
        if not len(owners):
            return
        slots, positions = np.unique(owners, return_inverse=True)
        old = self.table.items.get(slots)
        unwanted, listed = np.sort(mix_columns(positions, keys)), mix_columns(old.owners, old.items["key"])
        is_unwanted = unwanted[np.searchsorted(unwanted[:-1], listed)] == listed
        self._set(slots, old.where(~is_unwanted | (old.items["kind"] != self.kind)))

    def _set(self, slots: Slots, lists: Ragged) -> None:
        self.table.items.set(slots, lists)
        self.table.touch(slots)


def of_kind(lists: Ragged, kind: int) -> Ragged:
    """The keys of one kind in lists of LISTED_KEYs."""
    is_wanted = lists.items["kind"] == kind
    return Ragged(bounds_of(is_wanted)[lists.bounds], lists.items["key"][is_wanted])
