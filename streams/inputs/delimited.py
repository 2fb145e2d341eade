"""CSV, TSV and the like. A stray quote or a ragged row loses one line, and never the lines after it.

A block whose lines are all well-formed rows is split by compiled code (`Grid`). Any other block goes row by row through
Python's `csv`, which handles cells that span lines and rows that need repair.
"""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from stitch_core.decode import MAX_RECORD_BYTES, Reject, RejectReason
from stitch_core.decode.grid import Grid
from stitch_core.decode.record_table import RecordTable
from stitch_core.decode.records import Records
from stitch_core.decode.source import Cells
from stitch_core.decode.spans import Escape, stripped
from stitch_core.decode.text_column import TextColumn
from stitch_core.decode.utf8 import as_text
from stitch_core.errors import StitchError
from streams.inputs.chunks import Chunk
from streams.inputs.headers import Layout, listed
from streams.inputs.lines import Lines, split_lines

MAX_ROW_LINES = 200
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def read(name: str, blocks: Iterable[bytes], layout: Layout) -> Iterator[Chunk]:
    parser = _RowParser(name, layout)
    pending = Records.of([])
    number, ended = layout.line + 1, True  # `number` is the line number of `pending[0]`
    for lines in split_lines(blocks, keep_blank=True):
        new = lines.records[max(layout.line + 1 - lines.numbers[0], 0) :]
        pending, ended = Records.of([*pending, *new]) if pending else new, lines.ended
        chunk, used = parser.take(Lines(pending, range(number, number + len(pending)), ended), is_last=not ended)
        pending, number = pending[used:], number + used
        yield chunk
    if pending:
        yield parser.take(Lines(pending, range(number, number + len(pending)), ended), is_last=True)[0]


class _RowParser:
    def __init__(self, name: str, layout: Layout) -> None:
        self._name, self._names, self._separator = name, layout.names, layout.separator
        self._width, self._named = len(layout.names), frozenset(filter(None, layout.names))
        self._name_shapes = [len(name) << 8 | name[0] for name in map(str.encode, self._named)]
        self._named_width = max(at for at, column in enumerate(layout.names, 1) if column)

    def take(self, lines: Lines, *, is_last: bool) -> tuple[Chunk, int]:
        """Parse lines into a chunk. Also returns how many lines were used.

        The unused lines start a row that may continue in the next block.
        """
        if grid := self._regular_grid(lines.records):
            return self._chunk(lines.numbers, lines.records, grid.column, range(len(grid.rows)), []), len(grid.rows)
        written = lines.records.tolist()
        texts = [as_text(line.removeprefix(BOM_UTF8)) for line in written]
        numbers, records, rows, indices, faults = [], list[bytes](), [], [], []
        at = 0
        while at < len(texts) and (found := self._row_at(texts, at, is_last)):
            cells, size = found
            if isinstance(cells, RejectReason) or not self._is_filler(cells, lines.numbers[at]):
                record = b"\n".join(written[at : at + size])
                row = self._fit_to_header(cells, record, may_be_cut=not lines.ended and at + size == len(texts))
                if isinstance(row, RejectReason):
                    faults.append(Reject(len(records), row.value))
                else:
                    rows.append(row)
                    indices.append(len(records))
                numbers.append(lines.numbers[at])
                records.append(record)
            at += size
        return self._chunk(numbers, records, lambda at: [row[at] for row in rows], indices, faults), at

    def _chunk(
        self,
        numbers: Sequence[int],
        records: Sequence[bytes],
        cells: Cells,
        indices: Sequence[int],
        faults: list[Reject],
    ) -> Chunk:
        table = RecordTable.of_cells(self._names, cells, indices, from_spreadsheet=True)
        return Chunk(self._name, numbers, records, table, faults)

    def _reader(self, texts: Iterable[str], **options: Any) -> Any:
        return csv.reader(texts, delimiter=self._separator, skipinitialspace=True, **options)

    def _regular_grid(self, records: Records) -> Grid | None:
        """The fast path: the cells, if every line is a whole row and none may be a repeated header."""
        if records.sizes.max(initial=0) > MAX_RECORD_BYTES or BOM_UTF8[0] in records.bytes_at(records.starts):
            return None
        if b"\r" in records.block and len(TextColumn(records.text, records.starts, records.sizes).rows_with("\r")):
            return None
        grid = Grid(records, self._separator, self._width, Escape.QUOTES)
        if len(grid.rows) < len(records):
            return None
        edges = (stripped(grid.column(at)) for at in (0, self._named_width - 1))
        return grid if all(self._named.isdisjoint(self._like_names(cells)) for cells in edges) else None

    def _like_names(self, cells: TextColumn) -> TextColumn:
        """The cells that have the size and the first byte of one of the header's names."""
        first_bytes = cells.text.take(cells.starts, mode="clip")
        return cells.take(np.flatnonzero(np.isin(cells.sizes << 8 | first_bytes, self._name_shapes)))

    def _row_at(self, texts: list[str], at: int, is_last: bool) -> tuple[list[str] | RejectReason, int] | None:
        """The row that starts at line `at`: its cells or the reason to reject it, and how many lines it takes.

        Returns `None` if the row may continue in lines that have not been read yet.
        """
        text = texts[at]
        if len(text) > MAX_RECORD_BYTES:
            return RejectReason.TOO_LARGE, 1
        # With its quotes in pairs a line is whole, even if a space or a word follows a closing one.
        if (cells := self._parse(self._reader([text], strict=text.count('"') % 2 == 1))) is not None:
            return cells, 1
        ahead = texts[at : at + MAX_ROW_LINES]
        reader = self._reader((line + "\n" for line in ahead), strict=True)
        if (cells := self._parse(reader)) is not None and self._named_width <= len(cells) <= self._width:
            return cells, reader.line_num
        may_go_on = cells is None and reader.line_num == len(ahead) < MAX_ROW_LINES
        if may_go_on and not is_last and sum(map(len, ahead)) <= MAX_RECORD_BYTES:
            return None
        # Most writers of TSV do not quote at all.
        cells = text.split("\t") if self._separator == "\t" else []
        return cells if len(cells) == self._width else RejectReason.QUOTES, 1

    @staticmethod
    def _parse(reader: Iterator[list[str]]) -> list[str] | None:
        try:
            return next(reader, [])
        except csv.Error:
            return None

    def _is_filler(self, cells: list[str], line: int) -> bool:
        """Whether to skip a row: it is empty, or repeats the header where files were joined."""
        cells = list(map(str.strip, cells))
        names = len(self._named.intersection(cells))
        if names < 2 or 2 * names <= min(len(self._named), len(cells)):
            return not any(cells)
        if cells[: self._named_width] != self._names[: self._named_width]:
            raise StitchError(
                f"{self._name}:{line} is a second header, with other columns than the first: {listed(cells)}. "
                "If files were joined, name them one by one instead."
            )
        return True

    def _fit_to_header(
        self, cells: list[str] | RejectReason, record: bytes, *, may_be_cut: bool
    ) -> list[str] | RejectReason:
        """The cells, padded to the header's width, or the reason to reject the row.

        Spreadsheets leave out empty cells at a row's end, or add some, which is harmless. But a filled cell past the
        header's width means that a stray separator has shifted the columns.
        """
        if len(record) > MAX_RECORD_BYTES:
            return RejectReason.TOO_LARGE
        if isinstance(cells, RejectReason) or len(cells) == self._width:
            return cells
        if any(map(str.strip, cells[self._width :])) or (may_be_cut and len(cells) < self._named_width):
            return RejectReason.COLUMNS
        if len(cells) > self._width and self._splits_a_phrase(as_text(record)):
            return RejectReason.COLUMNS
        return cells + [""] * (self._width - len(cells))

    def _splits_a_phrase(self, text: str) -> bool:
        """Whether a separator seems to be part of unquoted text, as in `(KHTML, like Gecko)`.

        The sign is that a space follows some of the separators and not the others.
        """
        cells = self._parse(csv.reader([text], delimiter=self._separator)) or []
        return len({cell[0] == " " for cell in cells[1:] if cell.strip()}) > 1
