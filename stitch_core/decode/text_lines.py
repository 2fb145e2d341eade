"""Records that are lines of text, as one table a source."""

import re
from collections.abc import Iterable, Sequence

from stitch_core.decode.columns import as_text
from stitch_core.decode.limits import MAX_RECORD_BYTES
from stitch_core.decode.results import Reason, Reject
from stitch_core.decode.source import LineFormat
from stitch_core.decode.tables import Table

_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:\{|\[\s*+[\[{])")


def line_tables(
    records: Sequence[bytes], indices: Sequence[int], formats: Iterable[LineFormat]
) -> tuple[list[Table], list[Reject], list[int]]:
    """Takes the records at `indices`, and gives back last those that are in none of the formats."""
    lines = {
        index: as_text(record).rstrip("\r\n")
        for index in indices
        if len(record := records[index]) <= MAX_RECORD_BYTES and not _LIKE_JSON.match(record)
    }
    others = [index for index in indices if index not in lines]
    tables, rejects = [], []
    for line_format in formats:
        rows, found, left = [], [], {}
        for (index, line), cells in zip(lines.items(), map(line_format.split, lines.values()), strict=True):
            if cells is None:
                left[index] = line
            elif type(cells) is Reason:
                rejects.append(Reject(index, cells.value))
            else:
                rows.append(cells)
                found.append(index)
        if rows:
            tables.append(Table.of_cells(line_format.names, rows, found))
        lines = left
    return tables, rejects, [*others, *lines]
