"""Reads and decodes logs, a block at a time, in the order they are written."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stitch_core.decode import Decoded, Reason, decode
from stitch_core.errors import StitchError
from streams.inputs.files import read_blocks, require_file
from streams.inputs.lines import Lines, split_lines

_NAMED_FILES = 3
_FORMAT_FIX = 'Write one JSON object a line, in UTF-8, plain or gzipped, with "timestamp" and "visitor_id".'
_FIXES: dict[str, str] = {
    Reason.NO_TIME: 'Give each click its time in a field named "timestamp".',
    Reason.BAD_TIME: 'Write "timestamp" in ISO 8601, as in 2026-03-04T19:20:11Z, or as epoch s, ms or µs.',
    Reason.NO_ID: 'Give each click its cookie or device id in a field named "visitor_id".',
}


class Block(NamedTuple):
    path: Path
    lines: Lines
    decoded: Decoded

    def place(self, index: int) -> str:
        return f"{self.path}:{self.lines.numbers[index]}"


def read_logs(
    paths: Sequence[Path], placeholders: tuple[str, ...], on_progress: Callable[[int], None]
) -> Iterator[Block]:
    """Ends with a `StitchError` if no file held a click."""
    for path in paths:
        require_file(path)
    clicks, first_reject = 0, None
    for path in paths:
        for lines in split_lines(read_blocks(path, on_progress)):
            block = Block(path, lines, decode(lines.records, placeholders))
            clicks += len(block.decoded.clicks)
            if first_reject is None and block.decoded.rejects:
                reject = block.decoded.rejects[0]
                first_reject = block.place(reject.index), reject.reason
            yield block
    if not clicks:
        raise _nothing_usable(paths, first_reject)


def _nothing_usable(paths: Sequence[Path], first_reject: tuple[str, str] | None) -> StitchError:
    files = ", ".join(map(str, paths[:_NAMED_FILES]))
    if len(paths) > _NAMED_FILES:
        files += f" or {len(paths) - _NAMED_FILES} more"
    if first_reject is None:
        return StitchError(f"No usable record in {files}: the input is empty. {_FORMAT_FIX}")
    place, reason = first_reject
    return StitchError(
        f"No usable record in {files}. The first, at {place}, is rejected: {reason}. {_FIXES.get(reason, _FORMAT_FIX)}"
    )
