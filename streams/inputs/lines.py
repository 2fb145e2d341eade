"""Cuts a file's blocks into one record a line."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stitch_core.decode import MAX_RECORD_BYTES
from stitch_core.decode.records import Records

# An overlong line is cut to this size, at which it is still too large without a byte-order mark and a carriage return.
_KEPT_BYTES = MAX_RECORD_BYTES + len(BOM_UTF8) + 2


class Lines(NamedTuple):
    records: Records
    numbers: Sequence[int]  # the line of each record, from 1
    ended: bool = True  # whether a line end follows the last


def split_lines(blocks: Iterable[bytes], *, keep_blank: bool = False) -> Iterator[Lines]:
    """The lines, without their endings. One far past the size limit is cut short."""
    first, unfinished = 1, b""
    for block in blocks:
        if (first_end := block.find(b"\n")) < 0:
            unfinished = (unfinished + block)[:_KEPT_BYTES]
            continue
        if len(unfinished) + first_end > _KEPT_BYTES:
            unfinished, block = (unfinished + block[:first_end])[:_KEPT_BYTES], block[first_end:]
        records = _records(unfinished + block, first)
        unfinished = block[block.rindex(b"\n") + 1 :]
        yield _numbered(records, first, keep_blank)
        first += len(records)
    if unfinished:
        yield _numbered(_records(unfinished + b"\n", first), first, keep_blank)._replace(ended=False)


def _records(block: bytes, first: int) -> Records:
    return Records.of_lines(block, len(BOM_UTF8) if first == 1 and block.startswith(BOM_UTF8) else 0)


def _numbered(records: Records, first: int, keep_blank: bool) -> Lines:
    if keep_blank or not len(blank := blank_lines(records)):
        return Lines(records, range(first, first + len(records)))
    filled = np.delete(np.arange(len(records)), blank)
    return Lines(records.take(filled), (first + filled).tolist())


def blank_lines(records: Records) -> list[int]:
    suspects = np.flatnonzero((records.bytes_at(records.starts) <= ord(" ")) & (records.sizes <= MAX_RECORD_BYTES))
    return [row for row, line in zip(suspects.tolist(), records.take(suspects), strict=True) if not line.strip()]
