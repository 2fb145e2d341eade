"""Parses records that are lines of text, such as an access log's, into one table for each format."""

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
    """Parse the records at `indices`.

    Returns the tables, the rejects for broken lines of a known format, and the indices of the records that are in none
    of the formats, which may be JSON.
    """
    lines, record_indices, others = list(map(records.__getitem__, indices)), np.array(indices, np.int64), []
    if max(map(len, lines), default=0) > MAX_RECORD_BYTES or any(map(_LIKE_JSON.match, lines)):
        is_line = np.array([len(line) <= MAX_RECORD_BYTES and not _LIKE_JSON.match(line) for line in lines])
        lines, record_indices, others = (
            list(compress(lines, is_line)),
            record_indices[is_line],
            record_indices[~is_line].tolist(),
        )
    lines = list(map(bytes.rstrip, lines, repeat(b"\r\n")))
    tables, rejects = [], []
    for line_format in formats:
        if not lines:
            break
        cells, rows = line_format.read(lines)
        if len(rows):
            tables.append(RecordTable.of_cells(line_format.names, cells, record_indices[rows].tolist()))
            unmatched = np.delete(np.arange(len(lines)), rows)
            lines, record_indices = list(map(lines.__getitem__, unmatched.tolist())), record_indices[unmatched]
    for record_index, line in zip(record_indices.tolist(), lines, strict=True):
        if reason := next(filter(None, (line_format.fault(line) for line_format in formats)), None):
            rejects.append(Reject(record_index, reason.value))
        else:
            others.append(record_index)
    return tables, rejects, others
