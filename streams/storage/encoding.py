"""A table's rows as records of bytes, one for each key, converted a column at a time.

A record's key is `t/`, the table's name, `/` and the 64-bit key, big-endian so that both sort alike. Its value is:

1. one byte, the number of its layout among all that the table has had;
2. the row;
3. if the table has texts, the text's length in four bytes, or -1 for None, and the text in UTF-8;
4. if the table has lists, the items, up to the end.

A layout is given as a `Patch` without keys, whose arrays have the dtypes.
"""

from itertools import pairwise

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, copy_runs, gather
from stitch_core.base.types import Array, Bytes, Counts, Keys, Texts
from stitch_core.state.table import Patch

TABLES = b"t/"
_LENGTH = np.dtype("<i4")
_NO_KEYS: Keys = np.zeros(0, np.uint64)


def prefix_of(name: str) -> bytes:
    return TABLES + name.encode() + b"/"


def layout_of(patch: Patch) -> Patch:
    texts = None if patch.texts is None else patch.texts[:0].copy()
    items = None if patch.items is None else Ragged(np.zeros(1, np.int64), patch.items.items[:0].copy())
    return Patch(_NO_KEYS, patch.rows[:0].copy(), texts, items, _NO_KEYS)


def encode_keys(prefix: bytes, keys: Keys) -> list[bytes]:
    encoded = np.empty((len(keys), len(prefix) + 8), np.uint8)
    encoded[:, :-8] = np.frombuffer(prefix, np.uint8)
    encoded[:, -8:] = keys.astype(">u8").view(np.uint8).reshape(-1, 8)
    return _lines(encoded)


def decode_keys(prefix: bytes, keys: list[bytes]) -> Keys:
    encoded = np.frombuffer(b"".join(keys), [("prefix", f"V{len(prefix)}"), ("key", ">u8")])
    return encoded["key"].astype(np.uint64)


def encode_values(patch: Patch, number: int) -> list[bytes]:
    """The value of each of the patch's `keys`, marked with this number of a layout."""
    count = len(patch.keys)
    heads = [np.full((count, 1), number, np.uint8), _bytes_of(patch.rows).reshape(count, patch.rows.itemsize)]
    tails: list[Ragged] = []
    if patch.texts is not None:
        texts = [b"" if text is None else text.encode() for text in patch.texts.tolist()]
        tails.append(_laid_end_to_end(texts))
        lengths = np.where(np.equal(patch.texts, np.array(None)), -1, tails[0].sizes).astype(_LENGTH)
        heads.append(_bytes_of(lengths).reshape(count, _LENGTH.itemsize))
    if patch.items is not None:
        tails.append(Ragged(patch.items.bounds * patch.items.items.itemsize, _bytes_of(patch.items.items)))
    head = np.hstack(heads)
    if not tails:
        return _lines(head)
    return _interleaved([Ragged(np.arange(count + 1) * head.shape[1], head.ravel()), *tails])


def decode_values(keys: Keys, values: list[bytes], layout: Patch) -> Patch:
    """The content of `keys`, from values that all have this layout."""
    bounds, data = _laid_end_to_end(values)
    starts, one_each = bounds[:-1] + 1, np.ones(len(keys), np.int64)
    rows = _records(data, starts, one_each, layout.rows.dtype)
    starts += rows.itemsize
    texts = items = None
    if layout.texts is not None:
        lengths = _records(data, starts, one_each, _LENGTH)
        starts += _LENGTH.itemsize
        texts = _texts(values, starts - bounds[:-1], lengths)
        starts += np.maximum(lengths, 0)
    if layout.items is not None:
        sizes = (bounds[1:] - starts) // layout.items.items.itemsize
        items = Ragged(bounds_of(sizes), _records(data, starts, sizes, layout.items.items.dtype))
    return Patch(keys, rows, texts, items, _NO_KEYS)


def _bytes_of(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8) if array.itemsize else np.zeros(0, np.uint8)


def _lines(matrix: Bytes) -> list[bytes]:
    lines: list[bytes] = matrix.view(f"V{matrix.shape[1]}").ravel().tolist()
    return lines


def _laid_end_to_end(values: list[bytes]) -> Ragged:
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    # An array over a bytearray is writable. For read-only arrays numba would compile everything again.
    return Ragged(bounds_of(sizes), np.frombuffer(bytearray().join(values), np.uint8))


def _interleaved(columns: list[Ragged]) -> list[bytes]:
    """For each position, the bytes of every column at that position, joined."""
    bounds = bounds_of(np.sum([column.sizes for column in columns], axis=0))
    data, starts = np.empty(bounds[-1], np.uint8), bounds[:-1].copy()
    for column in columns:
        copy_runs(column.items, column.bounds[:-1], data, starts, column.sizes)
        starts += column.sizes
    joined = data.tobytes()
    return [joined[start:end] for start, end in pairwise(bounds.tolist())]


def _records(data: Bytes, starts: Counts, counts: Counts, dtype: np.dtype[np.generic]) -> Array:
    """So many records from each of `starts` on, end to end."""
    if not dtype.itemsize:
        return np.zeros(counts.sum(), dtype)
    return gather(data, starts, counts * dtype.itemsize).items.view(dtype)


def _texts(values: list[bytes], starts: Counts, lengths: Counts) -> Texts:
    places = zip(values, starts.tolist(), lengths.tolist(), strict=True)
    return np.array([None if size < 0 else value[at : at + size].decode() for value, at, size in places], object)
