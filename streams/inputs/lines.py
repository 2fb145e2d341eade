"""Cuts a file's blocks into one record a line."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from stitch_core.decode import MAX_RECORD_BYTES

# An overlong line is cut to this size, at which it is still too large without a byte-order mark and a carriage return.
_KEPT_BYTES = MAX_RECORD_BYTES + len(BOM_UTF8) + 2


class Lines(NamedTuple):
    records: list[bytes]
    numbers: Sequence[int]  # the line of each record, from 1
    ended: bool = True  # whether a line end follows the last


def split_lines(blocks: Iterable[bytes], *, keep_blank: bool = False) -> Iterator[Lines]:
    """The lines, without their endings. One far past the size limit is cut short."""
    first, unfinished = 1, b""
    for block in blocks:
        lines = block.split(b"\n")
        has_returns = b"\r" in block or unfinished.endswith(b"\r")
        lines[0] = (unfinished + lines[0])[:_KEPT_BYTES]
        unfinished = lines.pop()
        if lines:
            yield _records(lines, first, has_returns, keep_blank)
            first += len(lines)
    if unfinished:
        yield _records([unfinished], first, has_returns=True, keep_blank=keep_blank)._replace(ended=False)


def _records(lines: list[bytes], first: int, has_returns: bool, keep_blank: bool) -> Lines:
    if first == 1:
        lines[0] = lines[0].removeprefix(BOM_UTF8)
    if has_returns:
        lines = [line.removesuffix(b"\r") for line in lines]
    numbers = range(first, first + len(lines))
    if keep_blank or all(map(bytes.strip, lines)):
        return Lines(lines, numbers)
    filled = [len(line) > MAX_RECORD_BYTES or bool(line.strip()) for line in lines]
    return Lines(list(compress(lines, filled)), list(compress(numbers, filled)))
