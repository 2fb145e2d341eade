"""One task's durable state: a partition of a changelog, and its copy in RocksDB."""

import asyncio
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from rocksdict import BottommostLevelCompaction, CompactOptions, Options, Rdict, WriteBatch

from stitch_core.errors import StitchError
from streams.formats import wire
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Reader
from streams.storage import folders
from streams.storage.segments import ChangelogRecords, key_of

CHECKPOINT = b"checkpoint"
_MARK = b"mark"
_PURGED = b"purged"  # the key of the first fragment, as of the last purge


class Checkpoint(msgspec.Struct, frozen=True):
    """Where a task stands. It is the last record of every commit to the changelog."""

    lineage: str  # tells this changelog from a deleted one of the same name
    offset: int = 0  # the input before it has had its effect
    resume_offset: int = 0  # earlier than `offset` if a message in fragments straddles that
    turn: int = -1  # the last turn that a decode task took: see `streams.worker.day_barrier`
    fragments: tuple[int, int] = (0, 0)  # the range of the numbers of the fragments that rebuild the tables
    counts: dict[str, int] = {}
    topic_id: str = ""  # the id of the topic of clicks that the offsets refer to


class _Mark(msgspec.Struct, frozen=True):
    """How far the local copy has come: it holds the changelog before `offset`, which is at or before its checkpoint."""

    lineage: str = ""
    offset: int = 0


class Store:
    """The changelog is the truth. The copy only saves reading all of it again, and may be lost or out of date."""

    def __init__(self, folder: Path, changelog: TopicPartition) -> None:
        self.changelog, self._folder = changelog, folder
        options = Options(raw_mode=True)
        options.create_if_missing(True)
        options.set_write_buffer_size(16 << 20)
        options.set_keep_log_file_num(2)
        # Large values that are written once: keep them out of compaction.
        options.set_enable_blob_files(True)
        options.set_min_blob_size(4096)
        options.set_enable_blob_gc(True)
        options.set_blob_gc_age_cutoff(1.0)  # or a purge would leave deleted values in the newer files
        folder.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = Rdict(str(folder), options)
        self._held = folders.hold(folder)

    def close(self) -> None:
        with suppress(Exception):  # it repeats the error of an earlier write, and the copy may be lost anyway
            self._db.close()
        os.close(self._held)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            raise StitchError(f"{self._folder} cannot be used ({error}). {_fix(str(error))}") from None

    def _get(self, key: bytes) -> bytes | None:
        with self._explained():
            value: bytes | None = self._db.get(key)
        return value

    async def catch_up(self, cluster: Cluster) -> Checkpoint | None:
        """Bring the copy up to date, and give the last checkpoint. Earlier writers must have been fenced."""
        end = (await cluster.ends([self.changelog]))[self.changelog]
        mark = wire.unpack(stored, _Mark) if (stored := self._get(_MARK)) else _Mark()
        last = await self._copy(cluster, mark.offset, end) if mark.lineage else None
        if last is None or last[0].lineage != mark.lineage:
            with self._explained():
                self._db.delete_range(b"", b"\xff")
            last = await self._copy(cluster, 0, end)
        await asyncio.to_thread(self._purge, last[0].fragments[0] if last else 0)
        if last is None:
            return None
        self._write({}, _Mark(last[0].lineage, last[1]))
        return last[0]

    async def _copy(self, cluster: Cluster, start: int, end: int) -> tuple[Checkpoint, int] | None:
        last = None
        if start >= end:
            return None
        async with Reader.open(cluster.servers, self.changelog, start) as reader:
            while reader.position < end:
                records = await reader.read()
                await asyncio.to_thread(self._write, {record.key: record.value for record in records})
                last = next((record for record in reversed(records) if record.key == CHECKPOINT), last)
        return (wire.unpack(last.value, Checkpoint), last.offset) if last else None

    def fragments(self, numbers: range) -> Iterator[bytes]:
        for number in numbers:
            if (fragment := self._get(key_of(number))) is None:
                raise StitchError(
                    f"{self.changelog.topic} has lost records. Its cleanup.policy must be compact alone. "
                    "Publish the log again under a new --prefix."
                )
            yield fragment

    def write_committed(self, changes: ChangelogRecords, checkpoint: Checkpoint, offset: int) -> None:
        self._write(changes, _Mark(checkpoint.lineage, offset))
        self._purge(checkpoint.fragments[0])

    def _purge(self, first: int) -> None:
        """Take the fragments before this number out of the files, where a deleted value would otherwise linger."""
        if self._get(_PURGED) == key_of(first):
            return
        thorough = CompactOptions()
        thorough.set_bottommost_level_compaction(BottommostLevelCompaction.force_optimized())
        with self._explained():
            # Kafka's compaction may have removed tombstones that this copy never saw.
            self._db.delete_range(key_of(0), key_of(first))
            self._db.flush()
            self._db.compact_range(None, None, thorough)
            self._db.put(_PURGED, key_of(first))

    def _write(self, changes: ChangelogRecords, mark: _Mark | None = None) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        if mark:
            batch.put(_MARK, wire.pack(mark))
        with self._explained():
            self._db.write(batch)


def _fix(error: str) -> str:
    if os.strerror(errno.EMFILE) in error:
        return "Raise this process's limit on open files."
    if any(os.strerror(code) in error for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        return "Make room, or give --state-dir a larger disk. Nothing is lost: Kafka has all that it holds."
    return "Delete it: Kafka has all that it holds."
