"""Lists of unequal length in one array, and the few array helpers that every stage uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stitch_core.base.compiling import brief, compiled, lean
from stitch_core.base.types import Array, Bytes, Counts, Indices, Integers, Keys, Mask


class Ragged(NamedTuple):
    """Lists laid end to end: list `i` is `items[bounds[i]:bounds[i + 1]]`."""

    bounds: Indices
    items: Array

    @property
    def sizes(self) -> Counts:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Indices:
        """For each item, the position of the list that holds it."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.sizes)

    def take(self, lists: Indices) -> "Ragged":
        return gather(self.items, self.bounds[lists], self.sizes[lists])

    def where(self, kept: Mask) -> "Ragged":
        """The same lists, with only the items for which `kept` is true."""
        return Ragged(bounds_of(kept)[self.bounds], self.items.take(np.flatnonzero(kept)))


def bounds_of(sizes: Integers | Mask) -> Indices:
    """Where each list starts if lists of these sizes are laid end to end, and then their total size."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def gather(heap: Array, starts: Integers, sizes: Counts) -> Ragged:
    """Copy runs of `heap` end to end."""
    bounds = bounds_of(sizes)
    items = np.empty(bounds[-1], heap.dtype)
    copy_runs(heap, starts, items, bounds[:-1], sizes)
    return Ragged(bounds, items)


def copy_runs(source: Array, source_starts: Integers, target: Array, target_starts: Integers, sizes: Counts) -> None:
    """Copy run `i`, of `sizes[i]` items, from `source_starts[i]` in `source` to `target_starts[i]` in `target`."""
    # Copying bytes lets one compiled loop serve every item type.
    _copy_bytes(source.view(np.uint8), source_starts, target.view(np.uint8), target_starts, sizes, source.itemsize)


@brief
def _copy_bytes(
    source: Bytes, source_starts: Integers, target: Bytes, target_starts: Integers, sizes: Counts, width: int
) -> None:
    for run in range(len(sizes)):
        copy_bytes(source, source_starts[run] * width, target, target_starts[run] * width, sizes[run] * width)


@lean
def copy_bytes(source: Bytes, source_start: int, target: Bytes, target_start: int, count: int) -> None:
    old, new = source[source_start:], target[target_start:]
    for i in range(count):
        new[i] = old[i]


def whole(records: Array) -> Array:
    """A view in which each record is one opaque value, which numpy copies several times faster than its fields."""
    return records.view(f"V{records.itemsize}") if records.dtype.names else records


def joined(parts: Sequence[Array]) -> Array:
    """Concatenate arrays of one dtype. For records this is faster than `np.concatenate`."""
    return np.concatenate([whole(part) for part in parts]).view(parts[0].dtype)


def grown(array: Array, size: int) -> Array:
    """`array` itself if it has `size` entries or more, or else a larger copy whose new entries are zero.

    It grows by an eighth. Doubling would copy less often, but leave up to half of a worker's memory unused.
    """
    if size <= len(array):
        return array
    larger = np.zeros((max(size, len(array) + len(array) // 8), *array.shape[1:]), array.dtype)
    whole(larger)[: len(array)] = whole(array)
    return larger


def distinct(values: Array) -> Array:
    """The different values, ascending. For integers a sort is several times faster than `np.unique`."""
    ordered = np.sort(values)
    return ordered[run_bounds(ordered)[:-1]]


def run_bounds(values: Array) -> Indices:
    """Where each run of equal values starts, and then the length of `values`."""
    starts = np.ones(len(values) + 1, np.bool_)
    starts[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(starts)


def run_starts(*columns: Integers) -> Indices:
    """For each row, the index of the first row of its run of equal values."""
    starts = np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


@lean
def bit_count(bits: Any) -> int:
    """The number of set bits. LLVM recognises this loop, and compiles it to one instruction."""
    count, bits = 0, np.int64(bits)
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compiled
def mix(first: Any, second: Any) -> Any:
    """Hash two 64-bit values, whose order matters, into one. Stored keys depend on it: it must never change."""
    value = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def mix_columns(first: Integers, second: Integers) -> Keys:
    """`mix`, row by row, on two columns of 64-bit values."""
    return _mix_columns(np.array(first).view(np.uint64), np.array(second).view(np.uint64))


@brief
def _mix_columns(first: Keys, second: Keys) -> Keys:
    for i in range(len(first)):
        first[i] = mix(first[i], second[i])
    return first
