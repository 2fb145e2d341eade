"""Converts a changelog from format 1, which was a log of segments, to one record for each key.

A segment held the patches of one commit, in numbered fragments. The checkpoint gives the range of those that count.
Until a commit empties that range the segments are the state, so a conversion that was interrupted just starts again.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.errors import StitchError
from stitch_core.state.table import Patch, Table
from streams.formats import wire
from streams.formats.fragments import Assembler
from streams.formats.table_upgrades import upgraded_tables
from streams.storage.database import Changes, Database
from streams.storage.encoding import TABLES, layout_of
from streams.storage.record_buffer import LOST_RECORDS, PARTS, RecordBuffer
from streams.storage.stored_tables import LAYOUTS
from streams.storage.table_disk import TableDisk

COMMIT_BYTES = 8 << 20
_RECORD_BYTES = 100  # about what a key and a text add to a row
_SEGMENTS = b"s"


def key_of(number: int) -> bytes:
    return _SEGMENTS + struct.pack(">Q", number)


def conversion(database: Database, stage: str, numbers: range) -> Iterator[Changes]:
    """The records that replace these fragments, in batches of a bounded size. Write each before taking the next."""
    tables = tables_in(stage, _fragments(database, numbers))
    for prefix in (TABLES, PARTS):  # left by an attempt that was interrupted
        yield from _removal(database, prefix)
    records = RecordBuffer(database)
    for name, patch in tables.items():
        disk = TableDisk(records, name, layout_of(patch), [])
        for part in _parts(patch):
            disk.write(part)
            yield records.take()
    yield {LAYOUTS: wire.pack({name: [layout_of(patch)] for name, patch in tables.items()})}


def convert(database: Database, stage: str, numbers: range) -> None:
    """Convert a private copy, and leave its changelog as it is."""
    for changes in conversion(database, stage, numbers):
        database.write(changes)


def segment_removal(database: Database) -> Iterator[Changes]:
    """Tombstones for all the fragments that are left, in batches of a bounded size."""
    return _removal(database, _SEGMENTS)


def tables_in(stage: str, fragments: Iterable[bytes]) -> dict[str, Patch]:
    """Each of today's tables that a run of fragments holds, whole. Format 1 kept them all in memory too."""
    assembler, tables = Assembler(), dict[str, Table]()
    for fragment in fragments:
        if payload := assembler.add(None, 0, fragment):
            for name, patch in wire.unpack(payload, dict[str, Patch]).items():
                if name not in tables:
                    item = None if patch.items is None else patch.items.items.dtype
                    tables[name] = Table(patch.rows.dtype, item=item, text=patch.texts is not None)
                tables[name].load(patch)
    tables.pop("erasures", None)  # when to rewrite the log. The conversion leaves none of it.
    return upgraded_tables(stage, {name: tables.pop(name).export_all() for name in list(tables)})


def _fragments(database: Database, numbers: range) -> Iterator[bytes]:
    for number in numbers:
        if (fragment := database.get([key_of(number)])[0]) is None:
            raise StitchError(LOST_RECORDS)
        yield fragment


def _removal(database: Database, prefix: bytes) -> Iterator[Changes]:
    return (dict.fromkeys(keys) for keys, _ in database.pages(prefix))


def _parts(patch: Patch) -> Iterator[Patch]:
    sizes = np.full(len(patch.keys), _RECORD_BYTES + patch.rows.itemsize)
    if patch.texts is not None:
        sizes += np.array([len(text or "") for text in patch.texts], np.int64)
    if patch.items is not None:
        sizes += patch.items.sizes * patch.items.items.itemsize
    batches = np.cumsum(sizes) // COMMIT_BYTES
    return (patch.where(batches == batch) for batch in batches[run_bounds(batches)[:-1]])
