"""Profiles' terms and tokens, packed into bytes. They are most of what match holds.

An entry is an id, which is a term's key in 4 bytes or a whole token in 8, and then its *usage*. Most tokens were seen a
few times on one day, and their usage is one byte: the number of the day's bit, and above it a weight from 1 to 7. Any
other usage is a zero byte, then the days in 4 bytes and the weight in 2. The lowest byte of a number comes first.
"""

from typing import Any

import numpy as np

from stitch_core.base.arrays import Ragged, bit_count, bounds_of
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Counts, Indices, Integers, Keys, Mask, Rows, Slots
from stitch_core.features.population import MAX_WEIGHT, TERM
from stitch_core.features.tokens import TOKEN
from stitch_core.state.lists import ListView

_KEY_BYTES, _TOKEN_BYTES = 4, 8
_DAY_BITS, _MOST_SHORT_WEIGHT, _LONG_USAGE_BYTES = 5, 7, 7
_DAY_MASK = (1 << _DAY_BITS) - 1


def pack_terms(keys: Slots, tokens: Ragged) -> Ragged:
    """The bytes of each profile's terms. `keys` has the key of each of its `tokens`."""
    return _packed(keys.astype(np.uint64), tokens, _KEY_BYTES)


def pack_tokens(tokens: Ragged) -> Ragged:
    return _packed(tokens.items["token"].copy(), tokens, _TOKEN_BYTES)


def unpack_terms(packed: ListView, slots: Slots, counts: Integers) -> Ragged:
    """The TERM rows of the profiles in `slots`, which have `counts` terms each."""
    bounds = bounds_of(counts)
    terms = np.empty(bounds[-1], TERM)
    _unpack_terms(packed.heap, packed.starts[slots], bounds, terms)
    return Ragged(bounds, terms)


def unpack_tokens(packed: ListView, slots: Slots) -> Ragged:
    starts, sizes = packed.starts[slots], packed.sizes[slots]
    tokens = np.empty(sizes.sum() // (_TOKEN_BYTES + 1), TOKEN)
    bounds = _unpack_tokens(packed.heap, starts, sizes, tokens)
    return Ragged(bounds, tokens[: bounds[-1]])


@lean
def usage_of(packed: ListView, slot: int, key: int) -> tuple[int, int]:
    """The days and the weight of a term that the profile has."""
    at = np.int64(packed.starts[slot])
    while True:
        days, weight, end = _read_usage(packed.heap, at + _KEY_BYTES)
        if _read(packed.heap, at, _KEY_BYTES) == key:
            return days, weight
        at = end


@compiled
def have_any(packed: ListView, slots: Slots, is_wanted: Mask) -> Mask:
    """By profile, whether it has a term of a wanted key."""
    found = np.zeros(len(slots), np.bool_)
    for i in range(len(slots)):
        at, end = np.int64(packed.starts[slots[i]]), packed.starts[slots[i]] + packed.sizes[slots[i]]
        while at < end and not is_wanted[_read(packed.heap, at, _KEY_BYTES)]:
            at = _read_usage(packed.heap, at + _KEY_BYTES)[2]
        found[i] = at < end
    return found


@compiled
def renumber_keys(packed: ListView, slots: Slots, new_keys: Slots) -> None:
    """Replace, in place, the key of each of the profiles' terms with its entry in `new_keys`."""
    for slot in slots:
        at = np.int64(packed.starts[slot])
        while at < packed.starts[slot] + packed.sizes[slot]:
            _write(packed.heap, at, _KEY_BYTES, new_keys[_read(packed.heap, at, _KEY_BYTES)])
            at = _read_usage(packed.heap, at + _KEY_BYTES)[2]


def _packed(ids: Keys, tokens: Ragged, id_bytes: int) -> Ragged:
    packed = np.empty(len(ids) * (id_bytes + _LONG_USAGE_BYTES), np.uint8)
    bounds = _pack(ids, tokens, id_bytes, packed)
    return Ragged(bounds, packed[: bounds[-1]])


@compiled
def _pack(ids: Keys, tokens: Ragged, id_bytes: int, packed: Bytes) -> Indices:
    bounds, at = np.zeros(len(tokens.bounds), np.int64), 0
    for profile in range(len(bounds) - 1):
        for i in range(tokens.bounds[profile], tokens.bounds[profile + 1]):
            days, weight = np.int64(tokens.items[i].days), np.int64(tokens.items[i].weight)
            at = _write(packed, at, id_bytes, ids[i])
            if bit_count(days) == 1 and 0 < weight <= _MOST_SHORT_WEIGHT:
                at = _write(packed, at, 1, weight << _DAY_BITS | bit_count(days - 1))
            else:
                at = _write(packed, at, _LONG_USAGE_BYTES, np.minimum(weight, MAX_WEIGHT) << 40 | days << 8)
        bounds[profile + 1] = at
    return bounds


@lean
def _unpack_terms(packed: Bytes, starts: Integers, bounds: Indices, terms: Rows) -> None:
    for profile in range(len(starts)):
        at = np.int64(starts[profile])
        own = terms[bounds[profile] : bounds[profile + 1]]
        for i in range(len(own)):
            term = own[i]
            term.key, term.visitors = _read(packed, at, _KEY_BYTES), 1
            term.days, term.weight, at = _read_usage(packed, at + _KEY_BYTES)


@compiled
def _unpack_tokens(packed: Bytes, starts: Integers, sizes: Counts, tokens: Rows) -> Indices:
    bounds, count = np.zeros(len(starts) + 1, np.int64), 0
    for profile in range(len(starts)):
        at = np.int64(starts[profile])
        while at < starts[profile] + sizes[profile]:
            token, count = tokens[count], count + 1
            token.token = _read(packed, at, _TOKEN_BYTES)
            token.days, token.weight, at = _read_usage(packed, at + _TOKEN_BYTES)
        bounds[profile + 1] = count
    return bounds


@lean
def _read_usage(packed: Bytes, at: Any) -> tuple[int, int, Any]:
    """The days and the weight at this place, and the place after them."""
    first = _read(packed, at, 1)
    if first:
        return 1 << (first & _DAY_MASK), first >> _DAY_BITS, at + 1
    return _read(packed, at + 1, 4), _read(packed, at + 5, 2), at + _LONG_USAGE_BYTES


@lean
def _read(packed: Bytes, at: Any, size: int) -> int:
    """With an unsigned index numba does not test for a negative one, and the loop becomes one instruction."""
    value: Any = 0
    for i in range(size):
        value |= np.int64(packed[np.uint64(at) + np.uint64(i)]) << 8 * i
    return value  # type: ignore[no-any-return]


@lean
def _write(packed: Bytes, at: Any, size: int, value: Any) -> Any:
    """Returns the place after the number."""
    for i in range(size):
        packed[np.uint64(at) + np.uint64(i)] = np.int64(value) >> 8 * i
    return at + size
