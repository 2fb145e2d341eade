"""Finds named members of JSON objects, and leaves their plain texts in the records' bytes.

This is a shortcut and no whole parser. It checks the punctuation of an object's top level, and hands every value but a
text without escapes to msgspec, a column at a time. Whatever it is unsure of, it leaves to `json_records`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stitch_core.base.arrays import copy_bytes
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Counts, Indices, Mask
from stitch_core.decode.columns import RawColumn
from stitch_core.decode.json_records import digits
from stitch_core.decode.limits import MAX_NESTING, MAX_RECORD_BYTES
from stitch_core.decode.records import Records
from stitch_core.decode.spans import BACKSLASH, QUOTE, are_equal, find, find_either
from stitch_core.decode.text_column import ABSENT, TextColumn

_SPACE, _TAB, _NEWLINE, _RETURN, _COMMA, _COLON, _LIST, _LIST_END, _OBJECT, _OBJECT_END = b" \t\n\r,:[]{}"
_NULL = np.frombuffer(b"null", np.uint8)
# What `_find_members` makes of a record.
_UNSURE, _LACKING, _FOUND = range(3)
_validate = msgspec.json.Decoder(msgspec.Raw).decode


class Members(NamedTuple):
    """Each record is in one of the three groups of indices."""

    columns: dict[str, RawColumn]  # a value for each record in `found`, which is `None` for a missing member
    found: Indices
    lacking: Indices  # these lack a required member, or it is null
    unsure: Indices


class MemberReader:
    def __init__(self, types: Mapping[str, Any], required: tuple[str, ...]) -> None:
        """`types` has the type that msgspec gives each member. A `required` member is found only if it is not empty."""
        self._parsers = {
            name: msgspec.json.Decoder(list[kind], float_hook=digits).decode  # type: ignore[valid-type]
            for name, kind in types.items()
        }
        self._names = Records.of([name.encode() for name in types])
        self._required = np.array([name in required for name in types])

    def read(self, records: Records) -> Members:
        text, names = records.text, self._names
        outcomes, starts, sizes, is_plain, others = _find_members(
            text, records.starts, records.ends, names.text, names.starts, names.sizes, self._required
        )
        found, columns = np.flatnonzero(outcomes == _FOUND), dict[str, RawColumn]()
        try:
            if len(found) and not records.block.isascii():
                records.block.decode()
            _validate(others.data)
            for at, (name, parse) in enumerate(self._parsers.items()):
                if is_plain[at]:  # it only has to lose its quotes
                    columns[name] = TextColumn(text, starts[at] + 1, np.maximum(sizes[at] - 2, ABSENT))
                else:
                    columns[name] = parse(_as_json_list(text, starts[at], sizes[at]).data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            outcomes[found], found, columns = _UNSURE, found[:0], {}
        return Members(columns, found, np.flatnonzero(outcomes == _LACKING), np.flatnonzero(outcomes == _UNSURE))


@compiled
def _find_members(
    text: Bytes, starts: Indices, ends: Indices, names: Bytes, name_starts: Indices, name_sizes: Counts, required: Mask
) -> tuple[Bytes, Indices, Counts, Mask, Bytes]:
    """Returns, in order:

    - each record's outcome;
    - the start and the size of each value's JSON, with a row for each name and a column for each record found;
    - for each name, whether all its values are plain texts or absent;
    - a JSON list of the values of other members that are no plain texts, which have yet to be checked.
    """
    width, found = len(name_sizes), 0
    outcomes = np.full(len(starts), _UNSURE, np.uint8)
    value_starts, value_sizes = np.zeros((width, len(starts)), np.int64), np.empty((width, len(starts)), np.int64)
    is_plain, plain_here = np.ones(width, np.bool_), np.empty(width, np.bool_)
    others, kept = np.empty(len(text) + 3, np.uint8), 2
    others[0], others[1] = _LIST, ord("0")
    for record in range(len(starts)):
        at, end, used = starts[record], ends[record], kept
        if not 0 < end - at <= MAX_RECORD_BYTES or text[at] != _OBJECT:
            continue
        for name in range(width):
            value_sizes[name, found], plain_here[name] = ABSENT, True
        closer = _COMMA
        while closer == _COMMA:
            closer = 0
            key = _skip_spaces(text, at + 1, end) + 1
            key_end = find_either(text, key, end, QUOTE, BACKSLASH)
            colon = _skip_spaces(text, key_end + 1, end)
            if colon >= end or text[key - 1] != QUOTE or text[key_end] != QUOTE or text[colon] != _COLON:
                break
            value = _skip_spaces(text, colon + 1, end)
            value_end, plain = _value_end(text, value, end)
            at, size = _skip_spaces(text, value_end, end), value_end - value
            if at >= end or not size:
                break
            name = _number_of(text, key, key_end - key, names, name_starts, name_sizes)
            if name < 0:
                if not plain:
                    others[used] = _COMMA
                    copy_bytes(text, value, others, used + 1, size)
                    used += size + 1
            elif value_sizes[name, found] != ABSENT or (required[name] and size == 2):
                break  # a member that comes twice, or an empty one
            elif size != len(_NULL) or not are_equal(text, value, _NULL, 0, size):
                value_starts[name, found], value_sizes[name, found], plain_here[name] = value, size, plain
            closer = text[at]
        if closer != _OBJECT_END or _skip_spaces(text, at + 1, end) != end:
            continue
        outcomes[record] = _FOUND
        for name in range(width):
            if required[name] and value_sizes[name, found] == ABSENT:
                outcomes[record] = _LACKING
        if outcomes[record] == _FOUND:
            found, kept = found + 1, used
            for name in range(width):
                is_plain[name] &= plain_here[name]
    others[kept] = _LIST_END
    return outcomes, value_starts[:, :found].copy(), value_sizes[:, :found].copy(), is_plain, others[: kept + 1]


@lean
def _number_of(text: Bytes, key: int, size: int, names: Bytes, name_starts: Indices, name_sizes: Counts) -> int:
    for name in range(len(name_sizes)):
        if name_sizes[name] == size and are_equal(text, key, names, name_starts[name], size):
            return name
    return -1


@lean
def _value_end(text: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Where the value that starts here ends, or at least `end` if it does not, and whether it is a plain text."""
    if at < end and text[at] == QUOTE:
        close = find_either(text, at + 1, end, QUOTE, BACKSLASH)
        if close < end and text[close] == QUOTE:
            return close + 1, True
    depth = 0
    while at < end:
        byte = text[np.uint64(at)]
        if byte == QUOTE:
            at = find(text, at + 1, end, QUOTE, BACKSLASH)
        elif byte == _LIST or byte == _OBJECT:  # noqa: SIM109  # compiles to less than `in` does
            depth += 1
            if depth >= MAX_NESTING:
                return end, False
        elif byte == _LIST_END or byte == _OBJECT_END or byte == _COMMA:  # noqa: SIM109
            if not depth:
                break
            depth -= byte != _COMMA
        elif byte <= _SPACE and not depth:
            break
        at += 1
    return at, False


@lean
def _skip_spaces(text: Bytes, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] <= _SPACE and text[at] in (_SPACE, _TAB, _NEWLINE, _RETURN):
        at += 1
    return at


@compiled
def _as_json_list(text: Bytes, starts: Indices, sizes: Counts) -> Bytes:
    room = 2
    for size in sizes:
        room += max(size, len(_NULL)) + 1
    joined, used = np.empty(room, np.uint8), 0
    for row in range(len(sizes)):
        joined[used] = _COMMA if row else _LIST
        if sizes[row] == ABSENT:
            copy_bytes(_NULL, 0, joined, used + 1, len(_NULL))
        else:
            copy_bytes(text, starts[row], joined, used + 1, sizes[row])
        used += 1 + (len(_NULL) if sizes[row] == ABSENT else sizes[row])
    joined[used] = _LIST_END
    return joined[: used + 1]
