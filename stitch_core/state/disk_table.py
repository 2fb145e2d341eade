"""A table that may be larger than memory. The host that runs a stage supplies the disk, so the core does no I/O."""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.types import Keys
from stitch_core.state.table import Table

LAST_KEY = 2**64 - 1


class Disk(Protocol):
    """Where one `DiskTable` keeps the rows that are not in memory."""


class DiskTable(Table):
    """A `Table` of which only the rows in use are in memory. Without a disk, all of them are.

    A stage must `fetch` or `scan` keys before it finds, claims or removes them. Their slots then hold until its step
    ends or it calls `release`. `slots()` and `len()` know only the rows that are in memory.
    """

    def __init__(self, row: DTypeLike, *, item: DTypeLike | None = None, text: bool = False) -> None:
        super().__init__(row, item=item, text=text)
        self.disk: Disk | None = None

    def fetch(self, keys: Keys) -> None:
        """Bring those of these keys that exist into memory."""

    def scan(self, first: int, last: int, limit: int) -> Keys:
        """Fetch the lowest `limit` keys from `first` to `last`, both included, and return them in ascending order."""
        keys = self.keys[self.slots()]
        return np.sort(keys[(keys >= first) & (keys <= last)])[:limit]

    def release(self) -> None:
        """Say that no slot of this table is held any longer, so that rows may leave memory."""
