"""One partition of one stage: how it takes over, and how it commits."""

import asyncio
import logging
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from stitch_core.state.table import Table
from streams.formats import wire
from streams.kafka.cluster import NEVER, Cluster, TaskProgress
from streams.kafka.writer import TRANSACTION_TIMEOUT_S, Records, open_producer, send
from streams.storage import segments
from streams.storage.checkpoint import CHECKPOINT, Checkpoint
from streams.storage.database import Changes
from streams.storage.record_buffer import RecordBuffer
from streams.storage.store import Mark, Store
from streams.storage.stored_tables import StoredTables

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChunkResult:
    """The result of processing the input up to `offset`, ready for `Task.commit`.

    `Checkpoint` explains `resume_offset` and `turn`, and `TaskProgress` explains the others that it has.
    """

    offset: int
    resume_offset: int
    outputs: Sequence[Records] = ()
    counts: Counter[str] = field(default_factory=Counter)
    turn: int = -1
    next_turn: int = NEVER
    horizon: int = 0
    arrival_s: float | None = None  # when the broker received the oldest click behind the outputs
    settled: int = NEVER
    owed: int = 0
    is_at_retention: bool = False
    begun_s: float | None = None  # by `time.monotonic`, when the stage began its step
    erases: bool = False  # whether it removed data that must also leave the files


class Task:
    """One stage on one partition, with the transactional producer and the store that it alone writes to.

    `checkpoint` is always the last commit. Only `commit` writes to Kafka, and it writes everything in one transaction.
    """

    def __init__(self, cluster: Cluster, stage: str, partition: int, producer: AIOKafkaProducer, store: Store) -> None:
        self.cluster = cluster
        self.name = f"{stage}-{partition}"
        self.input = TopicPartition(cluster.topics.input(stage), partition)
        self.checkpoint = Checkpoint(lineage=uuid.uuid4().hex)
        self._producer, self._store = producer, store
        self._tables: StoredTables | None = None
        self.on_commit: Callable[[ChunkResult], None] = lambda _: None
        self.commits = self.owed = 0  # how many it has made, and the work that its stage owed at the last one
        self.last_commit_s = self.longest_commit_s = 0.0  # each with its step
        self.waits_for: str | None = None  # what the task is waiting for, while other tasks must move first

    @classmethod
    @asynccontextmanager
    async def take_over(cls, cluster: Cluster, stage: str, partition: int, folder: Path) -> AsyncIterator["Task"]:
        """Fence the partition's last owner, and only then read its commits, so that it cannot add to them later."""
        name = f"{stage}-{partition}"
        async with open_producer(cluster.servers, cluster.topics.transactional_id(stage, partition)) as producer:
            with closing(Store(folder / name, TopicPartition(cluster.topics.changelog(stage), partition))) as store:
                task = cls(cluster, stage, partition, producer, store)
                task.checkpoint = await store.catch_up(cluster) or task.checkpoint
                await task._convert_segments(stage)
                yield task

    def load(self, tables: dict[str, Table], scrub_after_s: float | None = None) -> None:
        """Fill a new stage's tables. Every later commit stores their changes.

        What a commit `erases` leaves the local files within `scrub_after_s`.
        """
        self._tables = StoredTables(RecordBuffer(self._store.database), tables)
        if scrub_after_s is not None:
            self._store.keep_scrubbed(scrub_after_s)

    @property
    def folder(self) -> Path:
        return self._store.folder

    @property
    def state_bytes(self) -> int:
        return self._store.database.size_bytes

    async def commit(self, result: ChunkResult) -> None:
        """Make a chunk's outputs, the changes to the tables and the input offset true together, or not at all.

        The stage has already run, so however long that took, no transaction was open. After a crash:

        1. Before or while sending, or with everything acknowledged: the next owner's fence aborts the transaction.
           No reader has seen any of it. The chunk is read again, perhaps cut differently, against the old tables.
        2. While committing: the broker has decided one way or the other, and the fence waits until that is carried
           out. The changelog's last checkpoint then says which.
        3. Before RocksDB is written: nothing is replayed. The database is behind, and catches up from the changelog.

        If this raises, the tables in memory are ahead of the changelog, and the task must be given up.
        """
        begun_s = result.begun_s or time.monotonic()
        changes = await asyncio.to_thread(self._tables.take_changes) if self._tables else {}
        checkpoint = msgspec.structs.replace(
            self.checkpoint,
            offset=result.offset,
            resume_offset=result.resume_offset,
            turn=result.turn,
            counts=dict(Counter(self.checkpoint.counts) + result.counts),
            erasures=self.checkpoint.erasures + result.erases,
        )
        await self._transact(changes, checkpoint, result)
        self.commits, self.owed = self.commits + 1, result.owed
        self.last_commit_s = time.monotonic() - begun_s
        self.longest_commit_s = max(self.longest_commit_s, self.last_commit_s)
        self.on_commit(result)

    async def store(self, records: Iterable[Changes]) -> None:
        """Commit the records of another database as they are, before any tables are loaded."""
        for changes in records:
            await self._transact(changes, self.checkpoint)

    async def _transact(self, changes: Changes, checkpoint: Checkpoint, result: ChunkResult | None = None) -> None:
        values = list(changes.values())
        tombstones = checkpoint.tombstones + values.count(None)
        checkpoint = msgspec.structs.replace(checkpoint, time_s=time.time(), tombstones=tombstones)
        topic, partition = self._store.changelog
        changelog = Records(topic, partition, [*changes, CHECKPOINT], [*values, wire.pack(checkpoint)])
        async with asyncio.timeout(TRANSACTION_TIMEOUT_S):
            await self._producer.begin_transaction()
            offsets = await send(self._producer, [*(result.outputs if result else ()), changelog])
            if result:
                await self._producer.send_offsets_to_transaction(
                    self._group_offsets(result, checkpoint), self.cluster.topics.group
                )
            await self._producer.commit_transaction()
        await asyncio.to_thread(self._store.write_committed, changes, Mark(checkpoint, offsets[-1]))
        self.checkpoint = checkpoint

    async def _convert_segments(self, stage: str) -> None:
        """Store a changelog of format 1 key by key, in many small commits. A crash after any of them loses nothing."""
        database = self._store.database
        if self.checkpoint.has_segments:
            _log.info("%s converts its changelog to this release's format.", self.name)
            await self._transact_each(segments.conversion(database, stage, range(*self.checkpoint.fragments)))
            await self._transact({}, msgspec.structs.replace(self.checkpoint, fragments=(0, 0)))
        await self._transact_each(segments.segment_removal(database))

    async def _transact_each(self, batches: Iterator[Changes]) -> None:
        """Each commit counts as an erasure, since the segments may hold what was erased just before the upgrade."""
        while (changes := await asyncio.to_thread(lambda: next(batches, None))) is not None:
            erasures = self.checkpoint.erasures + 1
            await self._transact(changes, msgspec.structs.replace(self.checkpoint, erasures=erasures))

    def _group_offsets(self, result: ChunkResult, checkpoint: Checkpoint) -> dict[TopicPartition, OffsetAndMetadata]:
        progress = TaskProgress(
            *(result.offset, result.next_turn, result.horizon, checkpoint.counts),
            *(result.settled, result.owed, result.is_at_retention),
        )
        return {self.input: OffsetAndMetadata(result.offset, msgspec.json.encode(progress).decode())}
