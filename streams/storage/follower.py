"""Keeps a local copy of a stage's tables in step with its task's commits, for reading. It writes nothing to Kafka."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from stitch_core.state.table import Table
from streams.kafka.cluster import Cluster
from streams.kafka.reader import LostRecordsError, Reader
from streams.storage.record_buffer import RecordBuffer
from streams.storage.snapshots import snapshot
from streams.storage.store import Mark, Store, changes_in, tombstones_in
from streams.storage.stored_tables import LAYOUTS, StoredTables

RETRY_PAUSE_S = 3
_MOST_HELD_RECORDS = 2_000_000  # more without a checkpoint are no commit, but a stretch that Kafka has compacted


class Copy(Protocol):
    """The owner of some or all of a stage's tables. After reading a `DiskTable` it should `release` it."""

    @property
    def tables(self) -> Mapping[str, Table]: ...


Owner = TypeVar("Owner", bound=Copy)


class Follower(Generic[Owner]):
    """Follows a stage's first partition, in a folder that is used again after a restart.

    `current` and its tables change only on the event loop of `run`, and only by whole commits. While Kafka is
    unreachable they stay as they are.
    """

    def __init__(
        self, cluster: Cluster, stage: str, build: Callable[[], Owner], prepare: Callable[[Owner, bool], bool]
    ) -> None:
        """`prepare` runs in a thread on each owner that is built, once its tables are filled.

        It is told whether those are a snapshot, which it may write to. If it returns False the owner is not used, and
        another is tried after the next commit.
        """
        self.current: Owner | None = None
        self._cluster, self._stage, self._build, self._prepare = cluster, stage, build, prepare
        self._snapshot = AsyncExitStack()  # closes the files behind `current`, if that is a snapshot

    async def run(self, folder: Path, scrub_after_s: float) -> None:
        """Runs until it is cancelled, on any event loop."""
        with closing(Store(folder, TopicPartition(self._cluster.topics.changelog(self._stage), 0))) as store:
            store.keep_scrubbed(scrub_after_s)
            try:
                while True:
                    with suppress(KafkaError, TimeoutError):
                        async with self._cluster.for_this_loop() as cluster:
                            while True:
                                await self._load_and_follow(cluster, store)
                    await asyncio.sleep(RETRY_PAUSE_S)
            finally:
                await self._use(None)

    async def _load_and_follow(self, cluster: Cluster, store: Store) -> None:
        """Returns when the tables must be loaded again."""
        checkpoint = await store.catch_up(cluster)
        if checkpoint and checkpoint.has_segments:
            # A worker of release 0.1.0 may still run the task. Its commits can be read only by converting them all.
            start_s = time.monotonic()
            await self._take_snapshot(cluster)
            await asyncio.sleep(time.monotonic() - start_s)
            await _next_commit(cluster, store)
            return
        owner = self._build()
        stored = await asyncio.to_thread(StoredTables, RecordBuffer(store.database), owner.tables, only_some=True)
        if not await asyncio.to_thread(self._prepare, owner, False):
            await _next_commit(cluster, store)
            return
        await self._use(owner)
        with suppress(LostRecordsError):
            while True:
                with suppress(KafkaError, TimeoutError):
                    await _follow(cluster, store, stored)
                    break
                await asyncio.sleep(RETRY_PAUSE_S)
        await self._use(None)

    async def _take_snapshot(self, cluster: Cluster) -> None:
        owner = self._build()
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(snapshot(cluster, self._stage, 0, owner.tables))
            if await asyncio.to_thread(self._prepare, owner, True):
                await self._use(owner)
                self._snapshot = stack.pop_all()

    async def _use(self, owner: Owner | None) -> None:
        self.current = owner
        await self._snapshot.aclose()


async def _follow(cluster: Cluster, store: Store, stored: StoredTables) -> None:
    """Apply commits until one changes a layout, or the copy has fallen too far behind."""
    held: list[ConsumerRecord] = []
    async with Reader.open(cluster.servers, store.changelog, store.next_offset, bare=True) as reader:
        while len(held) < _MOST_HELD_RECORDS:
            held += (records := await reader.read())
            if mark := Mark.last_in(records):
                cut = len(held) - sum(record.offset > mark.offset for record in records)
                whole, held = held[:cut], held[cut:]
                changes = changes_in(whole)
                if LAYOUTS in changes or not await store.can_continue(cluster, mark.checkpoint, tombstones_in(whole)):
                    return
                store.write_committed(changes, mark)
                stored.apply(changes)


async def _next_commit(cluster: Cluster, store: Store) -> None:
    async with Reader.open(cluster.servers, store.changelog, store.next_offset, may_skip=True, bare=True) as reader:
        while not Mark.last_in(await reader.read()):
            pass
