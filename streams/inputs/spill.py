"""Holds input by day, or visits: in memory up to a budget, and on disk past it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from stitch_core.errors import StitchError

MEMORY_BUDGET_BYTES = 128 << 20


class SpilledPage(NamedTuple):
    """Where a page is in the file. `rank` orders the pages of a day."""

    rank: tuple[int, ...]
    offset: int
    size: int


class Spill:
    """Pages of bytes, each filed under a day. All are appended to one temporary file, and indexed in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = 0
        self._pages: dict[int, list[SpilledPage]] = {}

    @property
    def days(self) -> list[int]:
        return sorted(self._pages)

    def add(self, day: int, content: bytes, rank: tuple[int, ...] = ()) -> None:
        try:
            self._file.seek(self._size)
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise StitchError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror or error}. "
                "Free some space there, or set TMPDIR to a folder that has more."
            ) from error
        self._pages.setdefault(day, []).append(SpilledPage(rank, self._size, len(content)))
        self._size += len(content)

    def pages(self, day: int) -> list[SpilledPage]:
        """A day's pages by rank, and then in the order they were added."""
        return sorted(self._pages.get(day, []))

    def read(self, page: SpilledPage) -> bytes:
        self._file.seek(page.offset)
        return self._file.read(page.size)


@contextmanager
def open_spill(budget_bytes: int) -> Iterator[Spill]:
    """A spill that moves to disk past `budget_bytes`.

    The file is private and has no name, so not even a killed process leaves clicks behind.
    """
    file = tempfile.SpooledTemporaryFile(max(budget_bytes, 1), prefix="stitch-")  # noqa: SIM115
    try:
        yield Spill(file)
    finally:
        # On a full disk closing fails too, which would hide the message that says what to do.
        with suppress(OSError):
            file.close()
