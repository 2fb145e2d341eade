"""A pass over whole tables that is made a part at a time, and goes on after a restart."""

from collections.abc import Sequence

import numpy as np

from stitch_core.base.types import Keys
from stitch_core.state.disk_table import LAST_KEY, DiskTable
from stitch_core.state.table import Table


class Sweep:
    """Hands out the keys of each of `tables` in turn, in ascending order. A table may be listed more than once."""

    def __init__(self, tables: Sequence[DiskTable]) -> None:
        self.table = Table([("position", "i8"), ("next_key", "u8")])  # one row, while the sweep runs
        self._tables = tables

    @property
    def is_running(self) -> bool:
        return bool(len(self.table))

    def go_to(self, position: int, key: int = 0) -> None:
        """Start, or go on, from this key of the table at this position."""
        slot, _ = self.table.claim(np.zeros(1, np.uint64))
        self.table.rows[slot] = position, key
        self.table.touch(slot)

    def take(self, limit: int) -> tuple[int, Keys]:
        """The position of the table that the sweep has reached, and its next `limit` keys at most, now fetched."""
        position, next_key = self.table.rows[self.table.slots()[0]].tolist()
        keys = self._tables[position].scan(next_key, LAST_KEY, limit)
        if len(keys) == limit and keys[-1] < LAST_KEY:
            self.go_to(position, int(keys[-1]) + 1)
        elif position + 1 < len(self._tables):
            self.go_to(position + 1)
        else:
            self.table.remove(self.table.slots())
        return position, keys
