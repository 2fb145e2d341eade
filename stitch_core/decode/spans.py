"""Records laid end to end for a compiled loop, and the spans that it finds in them as columns of text."""

from collections.abc import Sequence
from enum import IntEnum

import msgspec
import numpy as np

from stitch_core.base.arrays import bounds_of
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array
from stitch_core.decode.columns import as_text

QUOTE, BACKSLASH = b'"\\'
# MessagePack's marks. Each is followed by a size in four bytes.
_LIST, _TEXT, _BYTES = 0xDD, 0xDB, 0xC6
_MARK_BYTES = 5
_decode = msgspec.msgpack.Decoder().decode


class Escape(IntEnum):
    NONE = -1
    QUOTES = QUOTE  # as in CSV
    BACKSLASHES = BACKSLASH


def laid_out(records: Sequence[bytes]) -> tuple[Array, Array]:
    """Their bytes, and the bounds of each."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    return np.frombuffer(b"".join(records), np.uint8), bounds_of(sizes)


def span_texts(text: Array, starts: Array, ends: Array, escape: Escape = Escape.NONE) -> list[str]:
    """They go by way of MessagePack, whose reader makes strings several times faster than slicing or splitting."""
    spans = text, starts.astype(np.int64), ends.astype(np.int64), escape.value
    try:
        texts: list[str] = _decode(_pack(*spans, _TEXT).data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        texts = list(map(as_text, _decode(_pack(*spans, _BYTES).data)))
    return texts


@compiled
def _pack(text: Array, starts: Array, ends: Array, escape: int, kind: int) -> Array:
    packed = np.empty((ends - starts).sum() + _MARK_BYTES * (len(starts) + 1), np.uint8)
    _mark(packed, _LIST, len(starts))
    at = _MARK_BYTES
    for row in range(len(starts)):
        size = _copy(text[starts[row] : ends[row]], packed[at + _MARK_BYTES :], escape)
        _mark(packed[at:], kind, size)
        at += _MARK_BYTES + size
    return packed[:at]


@lean
def _mark(packed: Array, kind: int, size: int) -> None:
    packed[0] = kind
    for place in range(1, _MARK_BYTES):
        packed[place] = size >> 8 * (4 - place) & 0xFF


@lean
def _copy(span: Array, target: Array, escape: int) -> int:
    """Without its quotes and escapes. Gives the size."""
    if escape == QUOTE:
        if len(span) and span[0] == QUOTE:
            span = span[1:-1]
        else:
            escape = -1
    escapes = 0
    for at in range(len(span)):
        target[at] = span[at]
        escapes += span[at] == escape
    if not escapes:
        return len(span)
    at = size = 0
    while at < len(span):
        at += span[at] == escape
        target[size], at, size = span[at], at + 1, size + 1
    return size


@lean
def find(text: Array, at: int, end: int, wanted: int, escape: int) -> int:
    """The first `wanted` byte from `at` on that is not escaped. Without one, `end` or past it."""
    while at < end:
        byte = text[np.uint64(at)]  # unsigned, it is not checked for counting from the end
        if byte == wanted:
            break
        if byte == escape:
            at += 1
            if at == end:
                return end + 1
        at += 1
    return at
