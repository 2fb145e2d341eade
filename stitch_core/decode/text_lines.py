"""Parses records that are lines of text, such as an access log's, into one table for each format."""

import re
from collections.abc import Sequence

import numpy as np

from stitch_core.base.types import Indices
from stitch_core.decode.limits import MAX_RECORD_BYTES
from stitch_core.decode.record_table import RecordTable
from stitch_core.decode.records import Records
from stitch_core.decode.results import Reject
from stitch_core.decode.source import LineFormat

_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:\{|\[\s*+[\[{])")
_MAY_OPEN_JSON = np.isin(np.arange(256), list(b"\xef \t\n\r\f\v{["))
_IS_LINE_END = np.isin(np.arange(256), list(b"\r\n"))


def line_tables(
    records: Records, indices: Indices, formats: Sequence[LineFormat]
) -> tuple[list[RecordTable], list[Reject], list[int]]:
    """Parse the records at `indices`.

    Returns the tables, the rejects for broken lines of a known format, and the indices of the records that are in none
    of the formats, which may be JSON.
    """
    if not len(indices):
        return [], [], []
    lines = records.take(indices)
    is_line = lines.sizes <= MAX_RECORD_BYTES
    suspects = np.flatnonzero(_MAY_OPEN_JSON[lines.bytes_at(lines.starts)] & is_line)
    is_line[suspects] = [not _LIKE_JSON.match(line) for line in lines.take(suspects)]
    others, indices = indices[~is_line].tolist(), indices[is_line]
    lines = records.take(indices)
    if _IS_LINE_END[lines.bytes_at(lines.ends - 1)].any():
        lines = Records.of([line.rstrip(b"\r\n") for line in lines])
    tables, rejects = [], []
    for line_format in formats:
        if not lines:
            break
        cells, rows = line_format.read(lines)
        if len(rows):
            tables.append(RecordTable.of_cells(line_format.names, cells, indices[rows]))
            unmatched = np.delete(np.arange(len(lines)), rows)
            lines, indices = lines.take(unmatched), indices[unmatched]
    for record_index, line in zip(indices.tolist(), lines, strict=True):
        if reason := next(filter(None, (line_format.fault(line) for line_format in formats)), None):
            rejects.append(Reject(record_index, reason.value))
        else:
            others.append(record_index)
    return tables, rejects, others
