"""A hash index from 64-bit keys to slots, which looks up a whole column of keys at a time."""

import numpy as np

from stitch_core.base.arrays import distinct, grown, mix
from stitch_core.base.compiling import brief, compiled, lean
from stitch_core.base.types import Keys, Mask, Slots

ABSENT = -1
_LEAST_CELLS = 16


class Index:
    """Gives each key a slot: a small number that the key keeps until it is removed, and that is then reused.

    `keys` and `live` are indexed by slot. `_cells` is a hash table of slots with linear probing, between a half and two
    thirds full while the index grows. Slots depend on the order of arrival, so no result may depend on their order.
    """

    def __init__(self) -> None:
        self.keys: Keys = np.zeros(0, np.uint64)
        self.live: Mask = np.zeros(0, np.bool_)
        self.span = 0  # every slot ever given out is below this
        self._cells: Slots = np.full(_LEAST_CELLS, ABSENT, np.int32)
        self._free: Slots = np.zeros(0, np.int32)
        self._free_count = 0

    def __len__(self) -> int:
        return self.span - self._free_count

    def __getstate__(self) -> dict[str, object]:
        """A saved copy must not hold what was removed."""
        self.keys[~self.live] = 0
        return self.__dict__

    def slots(self) -> Slots:
        """All slots in use, ascending."""
        return np.flatnonzero(self.live[: self.span])

    def find(self, keys: Keys) -> Slots:
        """The slot of each key, or ABSENT."""
        return _find(self._cells, self.keys, np.array(keys, np.uint64))

    def claim(self, keys: Keys) -> tuple[Slots, Mask]:
        """Add the keys that are absent. Returns each key's slot, and whether the key was added.

        A new key that occurs several times in `keys` counts as added only the first time.
        """
        wanted, done = np.array(keys, np.uint64), 0
        slots, added = np.empty(len(wanted), np.int64), np.zeros(len(wanted), np.bool_)
        while True:
            room = min(len(self.keys), len(self._cells) * 2 // 3) - len(self)
            done, self.span, self._free_count = _claim(
                self._cells, self.keys, self._free, self._free_count, self.span, room, wanted, done, slots, added
            )
            self.live[slots[:done]] = True
            if done == len(wanted):
                return slots, added
            self._make_room(len(self) + len(distinct(wanted[done:][self.find(wanted[done:]) == ABSENT])))

    @property
    def is_sparse(self) -> bool:
        """Whether so many slots are free that `renumber` is worthwhile."""
        return self._free_count > len(self)

    def renumber(self) -> Slots:
        """Move the keys to the slots from 0 on, and free the rest. Returns, by new slot, the key's old one.

        The caller must move all that it keeps by slot.
        """
        old_slots = self.slots()
        keys = self.keys[old_slots]
        Index.__init__(self)
        self.keys, self.live, self.span = keys, np.ones(len(keys), np.bool_), len(keys)
        self._cells = _rehash(self.keys, self.live, 2 * len(keys) + _LEAST_CELLS)
        return old_slots

    def _make_room(self, count: int) -> None:
        """Make sure that the index can hold `count` keys."""
        self.keys, self.live = grown(self.keys, count), grown(self.live, count)
        if count > len(self._cells) * 2 // 3:
            self._cells = _rehash(self.keys, self.live, 2 * count)

    def remove(self, slots: Slots) -> None:
        """Remove the keys in `slots`, which must be distinct and in use."""
        _remove(self._cells, self.keys, self.keys[slots])
        self.live[slots] = False
        self._free = grown(self._free, self._free_count + len(slots))
        self._free[self._free_count : self._free_count + len(slots)] = slots
        self._free_count += len(slots)


@lean
def _home(key: int, cell_count: int) -> int:
    """The cell at which the search for `key` starts."""
    return np.int64((mix(0, key) >> np.uint64(32)) * np.uint64(cell_count) >> np.uint64(32))  # type: ignore[return-value]


@lean
def _next(cell: int, cell_count: int) -> int:
    return cell + 1 if cell + 1 < cell_count else 0


@lean
def _cell(cells: Slots, keys: Keys, key: int) -> int:
    """The cell that holds `key`, or the empty one where it belongs."""
    cell = _home(key, len(cells))
    while cells[cell] != ABSENT and keys[cells[cell]] != key:
        cell = _next(cell, len(cells))
    return cell


@brief
def _find(cells: Slots, keys: Keys, wanted: Keys) -> Slots:
    slots = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        slots[i] = cells[_cell(cells, keys, wanted[i])]
    return slots


@brief
def _claim(
    cells: Slots,
    keys: Keys,
    free: Slots,
    free_count: int,
    span: int,
    room: int,
    wanted: Keys,
    done: int,
    slots: Slots,
    added: Mask,
) -> tuple[int, int, int]:
    """Fill `slots` and `added` from `done` on, and stop at the first new key for which there is no `room`.

    Returns the new `done`, `span` and `free_count`.
    """
    for i in range(done, len(wanted)):
        cell = _cell(cells, keys, wanted[i])
        if cells[cell] == ABSENT:
            if not room:
                return i, span, free_count
            room -= 1
            if free_count:
                free_count -= 1
                cells[cell] = free[free_count]
            else:
                cells[cell] = span
                span += 1
            keys[cells[cell]], added[i] = wanted[i], True
        slots[i] = cells[cell]
    return len(wanted), span, free_count


@compiled
def _rehash(keys: Keys, live: Mask, cell_count: int) -> Slots:
    cells = np.full(cell_count, ABSENT, np.int32)
    for slot in range(len(live)):
        if not live[slot]:
            continue
        cell = _home(keys[slot], cell_count)
        while cells[cell] != ABSENT:
            cell = _next(cell, cell_count)
        cells[cell] = slot
    return cells


@brief
def _remove(cells: Slots, keys: Keys, unwanted: Keys) -> None:
    count = len(cells)
    for key in unwanted:
        hole = _cell(cells, keys, key)
        cell = _next(hole, count)
        # Pull back each later entry whose probe passes through the hole, so that no tombstones are needed.
        while cells[cell] != ABSENT:
            if (cell - _home(keys[cells[cell]], count)) % count >= (cell - hole) % count:
                cells[hole], hole = cells[cell], cell
            cell = _next(cell, count)
        cells[hole] = ABSENT
