"""Finds the cells of delimited records, and makes text of only the columns that are asked for."""

from collections.abc import Sequence

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array
from stitch_core.decode.spans import QUOTE, Escape, find, laid_out, span_texts

_SPACE = ord(" ")


class Grid:
    """`rows` are the records that have exactly `width` well-formed cells, and something in one of them."""

    def __init__(self, records: Sequence[bytes], separator: str, width: int, escape: Escape) -> None:
        self._text, bounds = laid_out(records)
        self._escape = escape
        self.rows, self._starts = _find_cells(self._text, bounds, ord(separator), width, escape.value)

    def column(self, at: int) -> list[str]:
        return span_texts(self._text, self._starts[:, at], self._starts[:, at + 1] - 1, self._escape)


@compiled
def _find_cells(text: Array, bounds: Array, separator: int, width: int, escape: int) -> tuple[Array, Array]:
    """The rows, and for each where its cells start, and where one more would."""
    # Only records with room for the separators get a place, which bounds the memory by the size of the text.
    roomy = np.flatnonzero(bounds[1:] - bounds[:-1] >= width - 1)
    rows, starts, found = np.empty(len(roomy), np.int64), np.empty((len(roomy), width + 1), np.int64), 0
    for record in roomy:
        at, end, cells = bounds[record], bounds[record + 1], 0
        is_filled = _is_filled(text[at:end], separator)
        while at <= end and cells < width:
            starts[found, cells], cells = at, cells + 1
            at = 1 + (_csv_end(text, at, end, separator) if escape == QUOTE else find(text, at, end, separator, escape))
        if at == end + 1 and cells == width and is_filled:
            rows[found], starts[found, width], found = record, at, found + 1
    return rows[:found], starts[:found]


@lean
def _is_filled(record: Array, separator: int) -> bool:
    for byte in record:  # noqa: SIM110  # the compiler takes no generator
        if byte > _SPACE and byte not in (QUOTE, separator):
            return True
    return False


@lean
def _csv_end(text: Array, at: int, end: int, separator: int) -> int:
    """Past `end` where the cell is neither plainly quoted nor plainly not."""
    if at < end and text[at] == QUOTE:
        while at < end and text[at] == QUOTE:  # a doubled quote closes the cell and opens it again
            at = find(text, at + 1, end, QUOTE, -1) + 1
        return at if at >= end or text[at] == separator else end + 1
    while at < end and text[at] == _SPACE:
        at += 1
    return end + 1 if at < end and text[at] == QUOTE else find(text, at, end, separator, -1)
