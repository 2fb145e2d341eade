"""Array types and the few array helpers that every stage uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array


class Ragged(NamedTuple):
    """Lists laid end to end: list `i` is `items[bounds[i]:bounds[i + 1]]`."""

    bounds: Array
    items: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Array:
        """For each item, the number of its list."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.sizes)

    def take(self, lists: Array) -> "Ragged":
        return gather(self.items, self.bounds[lists], self.sizes[lists])

    def where(self, kept: Array) -> "Ragged":
        """The same lists, with only the items of a mask."""
        return Ragged(bounds_of(kept)[self.bounds], self.items.take(np.flatnonzero(kept)))


def bounds_of(sizes: Array) -> Array:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def gather(heap: Array, starts: Array, sizes: Array) -> Ragged:
    """Copy runs of `heap` end to end."""
    bounds = bounds_of(sizes)
    items = np.empty(bounds[-1], heap.dtype)
    copy_runs(heap, starts, items, bounds[:-1], sizes)
    return Ragged(bounds, items)


def copy_runs(source: Array, source_starts: Array, target: Array, target_starts: Array, sizes: Array) -> None:
    # Copying bytes lets one compiled loop serve every item type.
    width = source.dtype.itemsize
    _copy_bytes(
        source.view(np.uint8), source_starts * width, target.view(np.uint8), target_starts * width, sizes * width
    )


@compiled
def _copy_bytes(source: Array, source_starts: Array, target: Array, target_starts: Array, sizes: Array) -> None:
    for run in range(len(sizes)):
        old, new = source[source_starts[run] :], target[target_starts[run] :]
        for i in range(sizes[run]):
            new[i] = old[i]


def whole(records: Array) -> Array:
    """A view in which each record is one value. numpy copies those several times faster than it copies fields."""
    return records.view(f"V{records.itemsize}") if records.dtype.names else records


def joined(parts: Sequence[Array]) -> Array:
    """Arrays of one type, end to end."""
    return np.concatenate([whole(part) for part in parts]).view(parts[0].dtype)


def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` entries. New entries are zero."""
    if size <= len(array):
        return array
    larger = np.zeros((max(size, 2 * len(array)), *array.shape[1:]), array.dtype)
    whole(larger)[: len(array)] = whole(array)
    return larger


def distinct(values: Array) -> Array:
    """The different values, ascending. For integers a sort is several times faster than `np.unique`."""
    ordered = np.sort(values)
    return ordered[run_bounds(ordered)[:-1]]


def run_bounds(values: Array) -> Array:
    """Where each run of equal values starts, and then the length of `values`."""
    starts = np.ones(len(values) + 1, np.bool_)
    starts[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(starts)


@lean
def bit_count(bits: Any) -> int:
    """The compiler knows this loop, and makes it one instruction."""
    count, bits = 0, np.int64(bits)
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compiled
def mix(first: Any, second: Any) -> Any:
    """One 64-bit hash of two, in which their order counts. Stored state depends on it: it must never change."""
    value = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def mix_columns(first: Array, second: Array) -> Array:
    """`mix`, row by row, on two columns of 64-bit values."""
    return _mix_columns(np.array(first).view(np.uint64), np.array(second).view(np.uint64))


@compiled
def _mix_columns(first: Array, second: Array) -> Array:
    for i in range(len(first)):
        first[i] = mix(first[i], second[i])
    return first
