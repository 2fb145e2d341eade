"""Many short lists in one heap, addressed by slot."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import Ragged, copy_bytes, copy_runs, distinct, gather, grown, run_bounds
from stitch_core.base.compiling import brief, compiled, lean
from stitch_core.base.types import Array, Bytes, Counts, Indices, Integers, Slots

_LEAST_SPARE = 64  # items


class ListView(NamedTuple):
    """What compiled code reads: the list of `slot` is `heap[starts[slot]:starts[slot] + sizes[slot]]`."""

    starts: Integers
    sizes: Counts
    heap: Array


class Lists:
    """A list of `item`s for each slot, empty until written.

    All lists lie in one array, `heap`. Each has the room that `_room` gives for its size, and a list that outgrows its
    room moves to the end of the heap. A heap that is full, or a third empty, is repacked. So a `view` is valid only
    until the next write.
    """

    def __init__(self, item: DTypeLike) -> None:
        self.starts: Integers = np.zeros(0, np.uint32)
        self.sizes: Counts = np.zeros(0, np.int32)
        self.heap: Array = np.zeros(0, item)
        self._used = 0  # the rest of the heap is free
        self._item_count = 0

    def __getstate__(self) -> dict[str, object]:
        """A saved copy must not hold what was removed."""
        kept = self.get(np.arange(len(self.sizes)))
        self.heap.view(np.uint8)[:] = 0
        copy_runs(kept.items, kept.bounds[:-1], self.heap, self.starts[: len(kept.sizes)], kept.sizes)
        return self.__dict__

    def view(self, span: int) -> ListView:
        """The lists of the slots below `span`, for compiled code. Nothing is copied."""
        self._cover(span)
        return ListView(self.starts, self.sizes, self.heap)

    def get(self, slots: Slots) -> Ragged:
        self._cover(slots.max(initial=0) + 1)
        return gather(self.heap, self.starts[slots], self.sizes[slots])

    def set(self, slots: Slots, lists: Ragged) -> None:
        """Replace the lists of distinct slots."""
        self._resize(slots, lists.sizes)
        copy_runs(lists.items, lists.bounds[:-1], self.heap, self.starts[slots], lists.sizes)

    def extend(self, slots: Slots, lists: Ragged) -> None:
        """Append to the lists of distinct slots."""
        self._cover(slots.max(initial=0) + 1)
        before, added = self.sizes[slots], lists.sizes
        self._resize(slots, before + added)
        copy_runs(lists.items, lists.bounds[:-1], self.heap, self.starts[slots] + before, added)

    def truncate(self, slots: Slots, sizes: Counts) -> None:
        """Cut the lists of distinct slots down to their first `sizes` items."""
        self._resize(slots, sizes)

    def clear(self, slots: Slots) -> None:
        slots = distinct(slots)
        self._resize(slots, np.zeros(len(slots), np.int64))

    def _cover(self, span: int) -> None:
        """Make sure that every slot below `span` has a list."""
        if span > len(self.sizes):
            self.starts, self.sizes = grown(self.starts, span), grown(self.sizes, span)

    def _resize(self, slots: Slots, sizes: Counts) -> None:
        """Give distinct slots' lists these sizes. Each keeps its items, and a longer one ends in arbitrary ones."""
        self._cover(slots.max(initial=0) + 1)
        slots, sizes = slots.astype(np.int64, copy=False), sizes.astype(np.int64, copy=False)
        needed, growth = _needs(self.sizes, slots, sizes)
        self._item_count += growth
        # A repack reads every slot, so the more slots there are, the more spare room it takes to make it worthwhile.
        spare = (self._item_count + len(self.sizes) // 2) // 8 + _LEAST_SPARE
        if self._used + needed <= len(self.heap) <= self._item_count + 4 * spare:
            heap = self.heap.view(np.uint8)
            self._used = _move(heap, self.heap.itemsize, self.starts, self.sizes, slots, sizes, self._used)
            return
        self.sizes[slots] = sizes
        self._used = _total_room(self.sizes)
        old, self.heap = self.heap, np.empty(self._used + spare, self.heap.dtype)
        if len(self.heap) > np.iinfo(self.starts.dtype).max:
            self.starts = self.starts.astype(np.int64)
        _repack(old.view(np.uint8), self.heap.view(np.uint8), old.itemsize, self.starts, self.sizes)


class Members(Lists):
    """For each slot, a set of slots of another index: the visitors on a key, or the pairs of a visitor."""

    def __init__(self) -> None:
        super().__init__(np.int32)

    def only(self, slots: Slots) -> "Members":
        """A copy with just these sets, in the slots from 0 on."""
        members = Members()
        members.set(np.arange(len(slots)), self.get(slots))
        return members

    def add(self, owners: Slots, members: Slots) -> None:
        """Add `members[i]` to the set of `owners[i]`. It must not be in that set yet."""
        self.extend(*_grouped(owners, members))

    def discard(self, owners: Slots, members: Slots) -> None:
        """Remove `members[i]` from the set of `owners[i]`, if it is there."""
        slots, gone = _grouped(owners, members)
        self.truncate(slots, _discard(self.view(slots.max(initial=0) + 1), slots, gone.bounds, gone.items))

    def mirror(self, slots: Slots, old: Ragged, new: Ragged) -> Slots:
        """Keep a reverse index in step, where the set of each item holds the slots whose lists contain that item.

        The lists of the distinct `slots` have changed from `old` to `new`. Returns the slots whose lists differ, each
        once for every item that it gained or lost.
        """
        before, after = (slots[lists.owners].astype(np.int64) << 32 | lists.items for lists in (old, new))
        gone, added = (np.setdiff1d(a, b, assume_unique=True) for a, b in ((before, after), (after, before)))
        self.discard(gone & 0xFFFFFFFF, gone >> 32)
        self.add(added & 0xFFFFFFFF, added >> 32)
        return np.append(gone, added) >> 32  # type: ignore[no-any-return]


@lean
def _room(size: int) -> int:
    """The size rounded up to four significant bits. A list that grows slowly then moves only now and then."""
    shift = 0
    while size >> shift > 15:
        shift += 1
    return (size + (1 << shift) - 1) >> shift << shift


@compiled
def _total_room(sizes: Counts) -> int:
    total = 0
    for size in sizes:
        total += _room(size)
    return total


@brief
def _needs(old_sizes: Counts, slots: Slots, sizes: Counts) -> tuple[int, int]:
    """The room for those lists that must move to reach `sizes`, and the change in the number of items."""
    needed = growth = 0
    for i in range(len(slots)):
        growth += sizes[i] - old_sizes[slots[i]]
        if sizes[i] > _room(old_sizes[slots[i]]):
            needed += _room(sizes[i])
    return needed, growth


@brief
def _move(heap: Bytes, width: int, starts: Integers, old_sizes: Counts, slots: Slots, sizes: Counts, used: int) -> int:
    """Store `sizes`, and move the lists that outgrow their room to the free end of the heap. Returns the new `used`."""
    for i in range(len(slots)):
        slot = slots[i]
        if sizes[i] > _room(old_sizes[slot]):
            copy_bytes(heap, starts[slot] * width, heap, used * width, old_sizes[slot] * width)
            starts[slot], used = used, used + _room(sizes[i])
        old_sizes[slot] = sizes[i]
    return used


@compiled
def _repack(old: Bytes, new: Bytes, width: int, starts: Integers, sizes: Counts) -> None:
    """Copy the lists to a new heap, without gaps. A list that has just grown may reach past the old heap's end."""
    used = 0
    for slot in range(len(sizes)):
        if sizes[slot]:
            start = starts[slot] * width
            copy_bytes(old, start, new, used * width, min(sizes[slot] * width, len(old) - start))
        starts[slot], used = used, used + _room(sizes[slot])


def _grouped(owners: Slots, members: Slots) -> tuple[Slots, Ragged]:
    """The distinct owners, and the members of each in ascending order."""
    packed = np.sort(owners.astype(np.int64) << 32 | members)
    bounds = run_bounds(packed >> 32)
    return packed[bounds[:-1]] >> 32, Ragged(bounds, packed.astype(np.int32))


@brief
def _discard(lists: ListView, slots: Slots, bounds: Indices, gone: Slots) -> Counts:
    """Move the members that stay to the front of each list, and return how many they are."""
    sizes = np.empty(len(slots), np.int64)
    for i in range(len(slots)):
        start = end = lists.starts[slots[i]]
        unwanted = gone[bounds[i] : bounds[i + 1]]
        for member in lists.heap[start : start + lists.sizes[slots[i]]]:
            at = np.searchsorted(unwanted, member)
            if at == len(unwanted) or unwanted[at] != member:
                lists.heap[end] = member
                end += 1
        sizes[i] = end - start
    return sizes
