"""Profiles' traits, packed. Most visitors have few active hours and one place, so most of a TRAITS row repeats itself.

A row is read as 32-bit words. Each word has a *guess*: zero, or for the most used place and the centre the same word of
the geo-core's first point. A packed row is two words with a bit for each wrong guess, and then those words themselves.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, bit_count
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Indices, Integers, Rows, Slots
from stitch_core.features.tokens import TRAITS
from stitch_core.state.lists import ListView

_WORDS = TRAITS.itemsize // 4
_CORE, _FREQUENT, _CENTRE = (TRAITS.fields[name][1] // 4 for name in ("core", "frequent", "centre"))  # type: ignore[index]
_COPIES = tuple((place + axis, _CORE + axis) for place in (_FREQUENT, _CENTRE) for axis in range(3))


def pack_traits(traits: Rows) -> Ragged:
    words = np.ascontiguousarray(traits).view(np.uint32).reshape(-1, _WORDS).copy()
    for word, guess in _COPIES:
        words[:, word] ^= words[:, guess]
    packed = np.empty(len(traits) * (_WORDS + 2), np.uint32)
    bounds = _pack(words, packed)
    return Ragged(bounds, packed[: bounds[-1]])


def unpack_traits(packed: ListView, slots: Slots) -> Rows:
    words = np.zeros((len(slots), _WORDS), np.uint32)
    _unpack(packed.heap, packed.starts[slots], words)
    return words.reshape(-1).view(TRAITS)


@compiled
def _pack(words: Integers, packed: Integers) -> Indices:
    bounds = np.zeros(len(words) + 1, np.int64)
    for row in range(len(words)):
        start, end, present = bounds[row], bounds[row] + 2, 0
        for i in range(_WORDS):
            if words[row, i]:
                packed[end], end, present = words[row, i], end + 1, present | 1 << i
        packed[start], packed[start + 1], bounds[row + 1] = present, present >> 32, end
    return bounds


@lean
def _unpack(packed: Integers, starts: Integers, words: Integers) -> None:
    for row in range(len(words)):
        at = starts[row] + 2
        present = np.int64(packed[at - 2]) | np.int64(packed[at - 1]) << 32
        while present:
            words[row, bit_count((present & -present) - 1)] = packed[at]
            at, present = at + 1, present & present - 1
        for word, guess in _COPIES:
            words[row, word] ^= words[row, guess]
