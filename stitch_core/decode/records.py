"""A batch of records in one buffer, which compiled code can search without a Python object for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stitch_core.base.arrays import bounds_of
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Bytes, Counts, Indices
from stitch_core.decode.spans import find
from stitch_core.decode.text_column import TextColumn

_NEWLINE, _RETURN = b"\n\r"


@dataclass(frozen=True, eq=False)
class Records(Sequence[bytes]):
    """Record `i` is `block[starts[i] : ends[i]]`."""

    block: bytes
    starts: Indices
    ends: Indices

    @staticmethod
    def of(records: Sequence[bytes]) -> "Records":
        if isinstance(records, Records):
            return records
        bounds = bounds_of(np.fromiter(map(len, records), np.int64, len(records)))
        return Records(b"".join(records), bounds[:-1], bounds[1:])

    @staticmethod
    def of_lines(block: bytes, start: int = 0) -> "Records":
        """The lines from `start` on that have a line end, without it and without a carriage return before it."""
        return Records(block, *_find_lines(np.frombuffer(block, np.uint8), start))

    @property
    def text(self) -> Bytes:
        return np.frombuffer(self.block, np.uint8)

    @property
    def sizes(self) -> Counts:
        return self.ends - self.starts

    def bytes_at(self, offsets: Indices) -> Bytes:
        """One byte of each record, such as its first for `starts`. An empty record gives 0."""
        return np.where(self.ends > self.starts, self.text.take(offsets, mode="clip") if self.block else 0, 0)

    def take(self, rows: Indices) -> "Records":
        return Records(self.block, self.starts[rows], self.ends[rows])

    def tolist(self) -> list[bytes]:
        return TextColumn(self.text, self.starts, self.sizes).to_bytes()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Records(self.block, self.starts[row].copy(), self.ends[row].copy())
        return self.block[self.starts[row] : self.ends[row]]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.tolist())


@compiled
def _find_lines(text: Bytes, at: int) -> tuple[Indices, Indices]:
    count = 0
    for offset in range(at, len(text)):
        count += text[np.uint64(offset)] == _NEWLINE
    starts, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    for line in range(count):
        end = find(text, at, len(text), _NEWLINE, -1)
        starts[line], ends[line] = at, end - (end > at and text[end - 1] == _RETURN)
        at = end + 1
    return starts, ends
