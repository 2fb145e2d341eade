"""Temporary disks for the stages of a replay, which keep their tables in memory as long as those are small."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import count
from pathlib import Path

from stitch_core.state.disk_table import Disk, DiskTable
from stitch_core.state.pager import OpenDisk
from streams.storage.database import Database
from streams.storage.record_buffer import RecordBuffer
from streams.storage.table_disk import TableDisk

_ADVICE = "Set TMPDIR to another folder."
_ROOM_ADVICE = "Make room, or set TMPDIR to a folder on a larger disk."


@contextmanager
def temporary_disks() -> Iterator[OpenDisk]:
    """Each call of the function gives a new, empty disk. No folder is made before the first."""
    with ExitStack() as stack:
        numbers = count()

        @cache
        def records() -> RecordBuffer:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stitch-")))
            database = stack.enter_context(closing(Database(folder, _ADVICE, _ROOM_ADVICE)))
            return RecordBuffer(database, write_through=True)

        def open_disk(_: str, table: DiskTable) -> Disk:
            return TableDisk(records(), str(next(numbers)), table.layout, [])

        yield open_disk
