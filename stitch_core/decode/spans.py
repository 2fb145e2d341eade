"""Helpers for compiled parsers: join records into one buffer, and turn spans of that buffer into columns of text."""

from collections.abc import Sequence
from enum import IntEnum

import msgspec
import numpy as np

from stitch_core.base.arrays import bounds_of
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Indices
from stitch_core.decode.columns import as_text

QUOTE, BACKSLASH = b'"\\'
# MessagePack's type bytes. A header is one of these, followed by a size in four bytes.
_LIST, _TEXT, _BYTES = 0xDD, 0xDB, 0xC6
_HEADER_BYTES = 5
_decode = msgspec.msgpack.Decoder().decode


class Escape(IntEnum):
    NONE = -1
    QUOTES = QUOTE  # as in CSV
    BACKSLASHES = BACKSLASH


def join_records(records: Sequence[bytes]) -> tuple[Bytes, Indices]:
    """The records' bytes end to end, and their bounds: record `i` is `text[bounds[i] : bounds[i + 1]]`."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    return np.frombuffer(b"".join(records), np.uint8), bounds_of(sizes)


def span_texts(text: Bytes, starts: Indices, ends: Indices, escape: Escape = Escape.NONE) -> list[str]:
    """The text of each span, without its quotes and escapes.

    The spans are packed as a MessagePack list, whose reader makes strings several times faster than slicing or
    splitting.
    """
    spans = text, starts.astype(np.int64), ends.astype(np.int64), escape.value
    try:
        texts: list[str] = _decode(_pack(*spans, _TEXT).data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        texts = list(map(as_text, _decode(_pack(*spans, _BYTES).data)))
    return texts


@compiled
def _pack(text: Bytes, starts: Indices, ends: Indices, escape: int, kind: int) -> Bytes:
    packed = np.empty((ends - starts).sum() + _HEADER_BYTES * (len(starts) + 1), np.uint8)
    _write_header(packed, _LIST, len(starts))
    at = _HEADER_BYTES
    for row in range(len(starts)):
        size = _copy(text[starts[row] : ends[row]], packed[at + _HEADER_BYTES :], escape)
        _write_header(packed[at:], kind, size)
        at += _HEADER_BYTES + size
    return packed[:at]


@lean
def _write_header(packed: Bytes, kind: int, size: int) -> None:
    packed[0] = kind
    for place in range(1, _HEADER_BYTES):
        packed[place] = size >> 8 * (4 - place) & 0xFF


@lean
def _copy(span: Bytes, target: Bytes, escape: int) -> int:
    """Copy a span to `target` without its quotes and escapes. Returns the number of bytes written."""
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
def find(text: Bytes, at: int, end: int, wanted: int, escape: int) -> int:
    """The offset of the first `wanted` byte from `at` on that is not escaped, or at least `end` if there is none.

    `escape` is the byte that escapes the next one, or -1 for none.
    """
    while at < end:
        byte = text[np.uint64(at)]  # an unsigned index skips numba's check for a negative one
        if byte == wanted:
            break
        if byte == escape:
            at += 1
            if at == end:
                return end + 1
        at += 1
    return at
