"""A table that may be larger than memory. The host that runs a stage supplies the disk, so the core does no I/O."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.pauses import pieces
from stitch_core.base.types import Keys, Mask, Slots
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.key_order import KeyOrder
from stitch_core.state.table import Patch, Table

LAST_KEY = 2**64 - 1
_FETCHED_KEY_BYTES, _RANGE_BYTES = 24, 150
_ROWS_A_WRITE = 1 << 13  # on their way to the disk, rows take several times their size


class Disk(Protocol):
    """Where one `DiskTable` keeps the rows that are not in memory. It reads back whatever was written to it."""

    def read(self, keys: Keys) -> Patch:
        """The content of those of these distinct keys that exist."""

    def scan(self, first: int, last: int, limit: int) -> Patch:
        """The content of the lowest `limit` keys from `first` to `last`, both included, in ascending order."""

    def write(self, patch: Patch) -> None: ...


class DiskTable(Table):
    """A `Table` of which only the rows in use are in memory. Without a disk, all of them are.

    A stage must `fetch` or `scan` keys before it finds, claims or removes them. Their slots then hold until its step
    ends or it calls `release`. `slots()` and `len()` know only the rows that are in memory. Like `claim`, `fetch` and
    `scan` may replace the arrays with larger ones.

    Rows stay in memory as a cache until a `Pager` finds that they take too much. Then they all leave at once.
    """

    def __init__(self, row: DTypeLike, *, item: DTypeLike | None = None, text: bool = False) -> None:
        super().__init__(row, item=item, text=text)
        self.disk: Disk | None = None
        self.on_release: Callable[[], None] = lambda: None  # set by a `Pager`
        self._fetched = Index()  # the keys about which the disk has nothing to add, whether they exist or not
        # The same for ranges of keys, each as its last by its first. A scan that is repeated reads nothing again.
        self._scanned: dict[int, int] = {}
        self._order = KeyOrder(self)

    def fetch(self, keys: Keys) -> None:
        """Bring those of these keys that exist into memory."""
        if self.disk is not None:
            _, is_new = self._fetched.claim(keys)
            if is_new.any():
                self._load_unchanged(self.disk.read(np.asarray(keys, np.uint64)[is_new]))

    def scan(self, first: int, last: int, limit: int) -> Keys:
        """Fetch the lowest `limit` keys from `first` to `last`, both included, and return them in ascending order."""
        first, last = int(first), int(last)
        if self.disk is None:
            return self._order.between(first, last, limit)
        # The disk may still have keys that were removed in memory, so one read can fall short.
        reached = self._scanned.get(first, first - 1)
        keys = self._order.between(first, min(reached, last), limit) if reached >= first else np.zeros(0, np.uint64)
        while len(keys) < limit and reached < last:
            stored = self.disk.scan(reached + 1, last, wanted := limit - len(keys))
            self._load_unchanged(stored.where(self._fetched.find(stored.keys) == ABSENT))
            self._scanned[first] = reached = last if len(stored.keys) < wanted else int(stored.keys[-1])
            keys = self._order.between(first, reached, limit)
        return keys

    def release(self) -> None:
        """Say that no slot of this table is held any longer, so that rows may leave memory."""
        self.on_release()

    def in_parts(self, size: int) -> Iterator[Slots]:
        """The slots of all rows, in order of key, `size` at a time. Each part is released before the next."""
        first = 0
        while first <= LAST_KEY and len(keys := self.scan(first, LAST_KEY, size)):
            yield self.find(keys)
            first = int(keys[-1]) + 1
            self.release()

    def find(self, keys: Keys) -> Slots:
        self._check_fetched(keys)
        return super().find(keys)

    def claim(self, keys: Keys) -> tuple[Slots, Mask]:
        self._check_fetched(keys)
        slots, added = super().claim(keys)
        self._order.note_added(self.keys[slots[added]])
        return slots, added

    def remove(self, slots: Slots) -> None:
        super().remove(slots)
        self._order.note_removed(len(slots))

    def load(self, patch: Patch) -> None:
        """As `Table.load`. The keys need not be fetched, since a patch replaces all that is stored for them."""
        if self.disk is not None:
            self._fetched.claim(np.append(patch.keys, patch.removed))
        super().load(patch)

    @property
    def memory_bytes(self) -> int:
        return super().memory_bytes + _FETCHED_KEY_BYTES * len(self._fetched) + _RANGE_BYTES * len(self._scanned)

    def attach(self, disk: Disk) -> None:
        """Start to use a disk. The rows that are in memory count as changed."""
        self.disk = disk
        self._fetched.claim(self.keys[self.slots()])
        self.start_journal()
        self.touch(self.slots())

    def flush(self) -> None:
        """Write the changed rows to the disk. They stay in memory too."""
        if self.disk is not None:
            for keys in pieces(self.take_journal(), _ROWS_A_WRITE):
                self.disk.write(self.export(keys))

    def empty_memory(self) -> None:
        super().empty_memory()
        self._fetched, self._scanned, self._order = Index(), {}, KeyOrder(self)

    def _load_unchanged(self, patch: Patch) -> None:
        if len(patch.keys):
            journal, self._journal = self._journal, None
            self.load(patch)
            self._journal = journal

    def _check_fetched(self, keys: Keys) -> None:
        """A key that was not fetched would look absent, and claiming it would overwrite what the disk holds."""
        if self.disk is not None and (self._fetched.find(keys) == ABSENT).any():
            raise LookupError(f"a key was used before it was fetched, in the table of {self.rows.dtype}")


def release_all(tables: Mapping[str, Table]) -> None:
    """For whoever runs a stage to call between its steps."""
    for table in tables.values():
        if isinstance(table, DiskTable):
            table.release()
