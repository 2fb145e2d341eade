"""Many short lists in one heap, addressed by slot."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import Ragged, bounds_of, copy_runs, gather, grown, run_bounds
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array, Counts, Indices, Slots


class ListView(NamedTuple):
    """What compiled code reads: the list of `slot` is `heap[starts[slot]:starts[slot] + sizes[slot]]`."""

    starts: Indices
    sizes: Counts
    heap: Array


class Lists:
    """A list of `item`s for each slot, empty until written.

    All lists lie in one array, `heap`, each with some room to grow. A list that outgrows its room moves to the end of
    the heap, and a full heap is repacked. So a `view` is valid only until the next write.
    """

    def __init__(self, item: DTypeLike) -> None:
        self.starts: Indices = np.zeros(0, np.int64)
        self.sizes: Counts = np.zeros(0, np.int64)
        self.heap: Array = np.zeros(0, item)
        self._capacities: Counts = np.zeros(0, np.int64)
        self._used = 0

    def view(self, span: int) -> ListView:
        """The lists of the slots below `span`, for compiled code. Nothing is copied."""
        self._cover(span)
        return ListView(self.starts, self.sizes, self.heap)

    def get(self, slots: Slots) -> Ragged:
        self._cover(slots.max(initial=0) + 1)
        return gather(self.heap, self.starts[slots], self.sizes[slots])

    def set(self, slots: Slots, lists: Ragged) -> None:
        """Replace the lists of distinct slots."""
        self.clear(slots)
        sizes = lists.sizes
        self._make_room(slots, sizes)
        copy_runs(lists.items, lists.bounds[:-1], self.heap, self.starts[slots], sizes)
        self.sizes[slots] = sizes

    def clear(self, slots: Slots) -> None:
        self._cover(slots.max(initial=0) + 1)
        self.sizes[slots] = 0

    def _cover(self, span: int) -> None:
        """Make sure that every slot below `span` has a list."""
        self.starts, self.sizes, self._capacities = (
            grown(array, span) for array in (self.starts, self.sizes, self._capacities)
        )

    def _make_room(self, slots: Slots, sizes: Counts) -> None:
        """Give each list room for `sizes` items. A list with too little room moves to the end of the heap."""
        if self._used + 2 * sizes.sum() > len(self.heap):
            self._repack(2 * sizes.sum())
        cramped = sizes > self._capacities[slots]
        slots, sizes = slots[cramped], sizes[cramped]
        bounds = self._used + bounds_of(_with_slack(sizes))
        copy_runs(self.heap, self.starts[slots], self.heap, bounds[:-1], self.sizes[slots])
        self.starts[slots], self._capacities[slots], self._used = bounds[:-1], np.diff(bounds), int(bounds[-1])

    def _repack(self, spare: int) -> None:
        """Copy all lists to a new heap, without the gaps that moves have left, and with room for `spare` more items."""
        self._capacities = _with_slack(self.sizes)
        bounds = bounds_of(self._capacities)
        heap = np.empty(2 * bounds[-1] + spare + len(self.sizes), self.heap.dtype)
        copy_runs(self.heap, self.starts, heap, bounds[:-1], self.sizes)
        self.heap, self.starts, self._used = heap, bounds[:-1], int(bounds[-1])


class Members(Lists):
    """For each slot, a set of slots of another index: the visitors on a key, or the pairs of a visitor."""

    def __init__(self) -> None:
        super().__init__(np.int32)

    def add(self, owners: Slots, members: Slots) -> None:
        """Add `members[i]` to the set of `owners[i]`. It must not be in that set yet."""
        slots, added = _grouped(owners, members)
        self._cover(slots.max(initial=0) + 1)
        self._make_room(slots, self.sizes[slots] + added.sizes)
        copy_runs(added.items, added.bounds[:-1], self.heap, self.starts[slots] + self.sizes[slots], added.sizes)
        self.sizes[slots] += added.sizes

    def discard(self, owners: Slots, members: Slots) -> None:
        """Remove `members[i]` from the set of `owners[i]`, if it is there."""
        slots, gone = _grouped(owners, members)
        _discard(self.view(slots.max(initial=0) + 1), slots, gone.bounds, gone.items)

    def mirror(self, slots: Slots, old: Ragged, new: Ragged) -> Slots:
        """Keep a reverse index in step, where the set of each item holds the slots whose lists contain that item.

        The lists of the distinct `slots` have changed from `old` to `new`. Returns the slots whose lists differ, each
        once for every item that it gained or lost.
        """
        before, after = (slots[lists.owners] << 32 | lists.items for lists in (old, new))
        gone, added = (np.setdiff1d(a, b, assume_unique=True) for a, b in ((before, after), (after, before)))
        self.discard(gone & 0xFFFFFFFF, gone >> 32)
        self.add(added & 0xFFFFFFFF, added >> 32)
        return np.append(gone, added) >> 32  # type: ignore[no-any-return]


def _with_slack(sizes: Counts) -> Counts:
    return sizes + sizes // 4


def _grouped(owners: Slots, members: Slots) -> tuple[Slots, Ragged]:
    """The distinct owners, and the members of each in ascending order."""
    packed = np.sort(owners.astype(np.int64) << 32 | members)
    bounds = run_bounds(packed >> 32)
    return packed[bounds[:-1]] >> 32, Ragged(bounds, packed.astype(np.int32))


@compiled
def _discard(lists: ListView, slots: Slots, bounds: Indices, gone: Slots) -> None:
    for i in range(len(slots)):
        start = end = lists.starts[slots[i]]
        unwanted = gone[bounds[i] : bounds[i + 1]]
        for member in lists.heap[start : start + lists.sizes[slots[i]]]:
            at = np.searchsorted(unwanted, member)
            if at == len(unwanted) or unwanted[at] != member:
                lists.heap[end] = member
                end += 1
        lists.sizes[slots[i]] = end - start
