"""One partition of one stage: how it takes over, and how it commits."""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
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
from streams.storage.segments import ChangelogRecords, Segments
from streams.storage.store import CHECKPOINT, Checkpoint, Store


@dataclass(frozen=True)
class ChunkResult:
    """The result of processing the input up to `offset`, ready for `Task.commit`.

    `Checkpoint` explains `resume_offset` and `turn`, and `TaskProgress` explains `next_turn`, `horizon` and `settled`.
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
    owed: int = 0  # as in `Owed.work`


class Task:
    """One stage on one partition, with the transactional producer and the store that it alone writes to.

    `checkpoint` is always the last commit. Only `commit` writes to Kafka, and it writes everything in one transaction.
    """

    def __init__(self, cluster: Cluster, stage: str, partition: int, producer: AIOKafkaProducer, store: Store) -> None:
        self.cluster = cluster
        self.name = f"{stage}-{partition}"
        self.input = TopicPartition(cluster.topics.input(stage), partition)
        self.checkpoint = Checkpoint(lineage=uuid.uuid4().hex)
        self._producer, self._store, self.segments = producer, store, Segments({})
        self.on_commit: Callable[[ChunkResult], None] = lambda _: None
        self.commits = self.owed = 0  # how many it has made, and the work that its stage owed at the last one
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
                yield task

    def load(self, tables: dict[str, Table]) -> None:
        """Fill a new stage's tables. Every later commit stores their changes."""
        live = range(*self.checkpoint.fragments)
        self.segments = Segments(tables)
        self.segments.load(live, self._store.fragments(live))

    async def commit(self, result: ChunkResult) -> None:
        """Make a chunk's outputs, the changes to the tables and the input offset true together, or not at all.

        The stage has already run, so however long that took, no transaction was open. After a crash:

        1. Before or while sending, or with everything acknowledged: the next owner's fence aborts the transaction.
           No reader has seen any of it. The chunk is read again, perhaps cut differently, against the old tables.
        2. While committing: the broker has decided one way or the other, and the fence waits until that is carried
           out. The changelog's last checkpoint then says which.
        3. Before RocksDB is written: nothing is replayed. The copy is behind, and catches up from the changelog.

        If this raises, the tables in memory are ahead of the changelog, and the task must be given up.
        """
        changes, checkpoint = await asyncio.to_thread(self._changes, result)
        topic, partition = self._store.changelog
        changelog = Records(topic, partition, list(changes), list(changes.values()))
        async with asyncio.timeout(TRANSACTION_TIMEOUT_S):
            await self._producer.begin_transaction()
            offsets = await send(self._producer, [*result.outputs, changelog])
            await self._producer.send_offsets_to_transaction(
                self._group_offsets(result, checkpoint), self.cluster.topics.group
            )
            await self._producer.commit_transaction()
        await asyncio.to_thread(self._store.write_committed, changes, checkpoint, offsets[-1])
        self.checkpoint, self.commits, self.owed = checkpoint, self.commits + 1, result.owed
        self.on_commit(result)

    def _changes(self, result: ChunkResult) -> tuple[ChangelogRecords, Checkpoint]:
        changes = self.segments.take_changes()
        checkpoint = Checkpoint(
            lineage=self.checkpoint.lineage,
            offset=result.offset,
            resume_offset=result.resume_offset,
            turn=result.turn,
            fragments=(self.segments.live.start, self.segments.live.stop),
            counts=dict(Counter(self.checkpoint.counts) + result.counts),
            topic_id=self.checkpoint.topic_id,
        )
        return changes | {CHECKPOINT: wire.pack(checkpoint)}, checkpoint

    def _group_offsets(self, result: ChunkResult, checkpoint: Checkpoint) -> dict[TopicPartition, OffsetAndMetadata]:
        progress = TaskProgress(result.offset, result.next_turn, result.horizon, checkpoint.counts, result.settled)
        return {self.input: OffsetAndMetadata(result.offset, msgspec.json.encode(progress).decode())}
