"""Records that are lines of text, as one table a source."""

import re
from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np

from stitch_core.decode.limits import MAX_RECORD_BYTES
from stitch_core.decode.record_table import RecordTable
from stitch_core.decode.results import Reject
from stitch_core.decode.source import LineFormat

_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:\{|\[\s*+[\[{])")


def line_tables(
    records: Sequence[bytes], indices: Sequence[int], formats: Sequence[LineFormat]
) -> tuple[list[RecordTable], list[Reject], list[int]]:
    """Takes the records at `indices`, and gives back last those that are in none of the formats."""
    lines, places, others = list(map(records.__getitem__, indices)), np.array(indices, np.int64), []
    if max(map(len, lines), default=0) > MAX_RECORD_BYTES or any(map(_LIKE_JSON.match, lines)):
        is_line = np.array([len(line) <= MAX_RECORD_BYTES and not _LIKE_JSON.match(line) for line in lines])
        lines, places, others = list(compress(lines, is_line)), places[is_line], places[~is_line].tolist()
    lines = list(map(bytes.rstrip, lines, repeat(b"\r\n")))
    tables, rejects = [], []
    for line_format in formats:
        if not lines:
            break
        cells, rows = line_format.read(lines)
        if len(rows):
            tables.append(RecordTable.of_cells(line_format.names, cells, places[rows].tolist()))
            left = np.delete(np.arange(len(lines)), rows)
            lines, places = list(map(lines.__getitem__, left.tolist())), places[left]
    for place, line in zip(places.tolist(), lines, strict=True):
        if reason := next(filter(None, (line_format.fault(line) for line_format in formats)), None):
            rejects.append(Reject(place, reason.value))
        else:
            others.append(place)
    return tables, rejects, others
