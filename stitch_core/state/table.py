"""The table in which a stage keeps all that must survive a restart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import Ragged, bounds_of, distinct, grown
from stitch_core.base.types import Keys, Mask, Rows, Slots, Texts
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists

_TEXT_BYTES = 80  # a typical id as a Python string


@dataclass(frozen=True)
class Patch:
    """The present rows, texts and items of some `keys` of a table, and the keys that were `removed` from it.

    Loading a table's patches in order rebuilds the table.
    """

    keys: Keys
    rows: Rows
    texts: Texts | None
    items: Ragged | None
    removed: Keys

    def where(self, kept: Mask) -> "Patch":
        """The same patch, with only the `keys` for which `kept` is true."""
        if kept.all():
            return self
        at = np.flatnonzero(kept)
        texts = None if self.texts is None else self.texts[at]
        items = None if self.items is None else self.items.take(at)
        return Patch(self.keys[at], self.rows.take(at), texts, items, self.removed)


class Table(Index):
    """For each 64-bit key, one record of dtype `row` and, optionally, a text and a list of items.

    Stages write `rows`, `texts` and `items` in place, by slot, and call `touch` for the slots that they changed. Only
    touched keys are stored at the next commit. `claim` may replace the arrays with larger ones, so do not keep a
    reference to them across that call.
    """

    def __init__(self, row: DTypeLike, *, item: DTypeLike | None = None, text: bool = False) -> None:
        super().__init__()
        self.rows: Rows = np.zeros(0, row)
        self.texts: Texts = np.zeros(0, object)
        self.items = Lists(item or np.uint8)
        self.has_text, self.has_items = text, item is not None
        self._journal: list[Keys] | None = None

    def claim(self, keys: Keys) -> tuple[Slots, Mask]:
        """As `Index.claim`. An added key starts with a row of zeros, and counts as touched."""
        slots, added = super().claim(keys)
        self.rows = grown(self.rows, self.span)
        if self.has_text:
            self.texts = grown(self.texts, self.span)
        self.touch(slots[added])
        return slots, added

    def remove(self, slots: Slots) -> None:
        self.touch(slots)
        super().remove(slots)
        self.rows[slots] = np.zeros((), self.rows.dtype)
        if self.has_text:
            self.texts[slots] = None
        if self.has_items:
            self.items.clear(slots)

    @property
    def memory_bytes(self) -> int:
        """About how much memory the table takes."""
        arrays = self.keys, self.live, self._cells, self.rows, self.texts, self.items.heap
        lists_bytes = self.items.starts.nbytes + self.items.sizes.nbytes
        return sum(array.nbytes for array in arrays) + lists_bytes + _TEXT_BYTES * len(self) * self.has_text

    @property
    def layout(self) -> Patch:
        """A patch without keys, whose arrays have this table's dtypes."""
        return self.export(np.zeros(0, np.uint64))

    def empty_memory(self) -> None:
        """Give back the memory of all rows. That is no change to store: they must be kept somewhere else."""
        Index.__init__(self)
        self.rows, self.texts = np.zeros(0, self.rows.dtype), np.zeros(0, object)
        self.items = Lists(self.items.heap.dtype)

    def has(self, keys: Keys) -> Mask:
        return self.find(keys) != ABSENT  # type: ignore[no-any-return]

    def present(self, keys: Keys) -> Slots:
        """The slots of the keys that are in the table. Absent keys are left out."""
        slots = self.find(keys)
        return slots[slots != ABSENT]  # type: ignore[no-any-return]

    def in_parts(self, size: int) -> Iterator[Slots]:
        """The slots of all rows, in order of key, `size` at a time."""
        slots = self.find(np.sort(self.keys[self.slots()]))
        return (slots[start : start + size] for start in range(0, len(slots), size))

    def rows_of(self, keys: Keys) -> Rows:
        """A copy of each key's row. An absent key has zeros."""
        slots, rows = self.find(keys), np.zeros(len(keys), self.rows.dtype)
        rows[slots != ABSENT] = self.rows[slots[slots != ABSENT]]
        return rows

    def lists_of(self, keys: Keys) -> Ragged:
        """The items of each key. An absent key has none."""
        slots, sizes = self.find(keys), np.zeros(len(keys), np.int64)
        found = self.items.get(slots[slots != ABSENT])
        sizes[slots != ABSENT] = found.sizes
        return Ragged(bounds_of(sizes), found.items)

    def touch(self, slots: Slots) -> None:
        """Note that the content of `slots` has changed and must be stored."""
        if self._journal is not None:
            self._journal.append(self.keys[slots])

    def start_journal(self) -> None:
        """From now on, note the keys that change. A replay stores nothing, and so keeps no journal."""
        self._journal = []

    def take_journal(self) -> Keys:
        """The keys changed or removed since the last call."""
        journal, self._journal = self._journal or [], []
        return distinct(np.concatenate([np.zeros(0, np.uint64), *journal]))

    def export(self, keys: Keys) -> Patch:
        """The present content of distinct keys. Those that are not in the table are listed as removed."""
        found = self.find(keys)
        slots = found[found != ABSENT]
        return Patch(
            keys=self.keys[slots],
            rows=self.rows.take(slots),
            texts=self.texts[slots] if self.has_text else None,
            items=self.items.get(slots) if self.has_items else None,
            removed=keys[found == ABSENT],
        )

    def export_all(self) -> Patch:
        """All rows that are in memory, in ascending order of key."""
        return self.export(np.sort(self.keys[self.slots()]))

    def load(self, patch: Patch) -> None:
        if len(patch.removed):
            self.remove(self.present(patch.removed))
        slots, _ = self.claim(patch.keys)
        self.rows[slots] = patch.rows
        if patch.texts is not None:
            self.texts[slots] = patch.texts
        if patch.items is not None:
            self.items.set(slots, patch.items)
