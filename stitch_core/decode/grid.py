"""Finds the cells of delimited records, and makes text of only the columns that are asked for."""

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Indices
from stitch_core.decode.records import Records
from stitch_core.decode.spans import QUOTE, Escape, find, span_texts
from stitch_core.decode.text_column import TextColumn

_SPACE = ord(" ")


class Grid:
    """The cells of a batch of delimited records.

    `rows` holds the indices of the records that have exactly `width` well-formed cells, not all of them blank. `column`
    gives one cell for each of these records.
    """

    def __init__(self, records: Records, separator: str, width: int, escape: Escape) -> None:
        self._text, self._escape = records.text, escape
        self.rows, self._starts = _find_cells(
            self._text, records.starts, records.ends, ord(separator), width, escape.value
        )

    def column(self, at: int) -> TextColumn:
        return span_texts(self._text, self._starts[:, at], self._starts[:, at + 1] - 1, self._escape)


@compiled
def _find_cells(
    text: Bytes, record_starts: Indices, record_ends: Indices, separator: int, width: int, escape: int
) -> tuple[Indices, Indices]:
    """The indices of the well-formed records, and for each the offsets at which its cells start.

    A last offset, where one more cell would start, marks the end of the last cell.
    """
    # Only records with room for the separators get a row, which bounds the memory by the size of the text.
    long_enough = np.flatnonzero(record_ends - record_starts >= width - 1)
    rows, starts, found = np.empty(len(long_enough), np.int64), np.empty((len(long_enough), width + 1), np.int64), 0
    for record in long_enough:
        at, end, cells = record_starts[record], record_ends[record], 0
        is_filled = _is_filled(text[at:end], separator)
        while at <= end and cells < width:
            starts[found, cells], cells = at, cells + 1
            at = 1 + (_csv_end(text, at, end, separator) if escape == QUOTE else find(text, at, end, separator, escape))
        if at == end + 1 and cells == width and is_filled:
            rows[found], starts[found, width], found = record, at, found + 1
    return rows[:found], starts[:found]


@lean
def _is_filled(record: Bytes, separator: int) -> bool:
    for byte in record:  # noqa: SIM110  # the compiler takes no generator
        if byte > _SPACE and byte not in (QUOTE, separator):
            return True
    return False


@lean
def _csv_end(text: Bytes, at: int, end: int, separator: int) -> int:
    """The end of the CSV cell that starts at `at`. If its quoting is irregular, an offset past `end`."""
    if at < end and text[at] == QUOTE:
        while at < end and text[at] == QUOTE:  # a doubled quote closes the cell and opens it again
            at = find(text, at + 1, end, QUOTE, -1) + 1
        return at if at >= end or text[at] == separator else end + 1
    while at < end and text[at] == _SPACE:
        at += 1
    return end + 1 if at < end and text[at] == QUOTE else find(text, at, end, separator, -1)
