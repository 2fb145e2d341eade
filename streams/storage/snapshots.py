"""A temporary copy of what a task has committed. Taking one writes nothing to Kafka, and fences nobody."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from pathlib import Path

from aiokafka import TopicPartition

from stitch_core.state.table import Table
from streams.kafka.cluster import Cluster
from streams.storage import segments
from streams.storage.checkpoint import Checkpoint
from streams.storage.record_buffer import RecordBuffer
from streams.storage.store import Store
from streams.storage.stored_tables import StoredTables


@asynccontextmanager
async def snapshot(
    cluster: Cluster, stage: str, partition: int, tables: Mapping[str, Table]
) -> AsyncIterator[Checkpoint]:
    """Fill a new stage's tables as of its task's last commit, which is given. The stage may then run on them.

    Its `DiskTable`s are in a temporary folder, and can be used only inside the context.
    """
    changelog = TopicPartition(cluster.topics.changelog(stage), partition)
    with tempfile.TemporaryDirectory(prefix="stitch-") as folder, closing(Store(Path(folder), changelog)) as store:
        checkpoint = await store.catch_up(cluster) or Checkpoint("")

        def load() -> None:
            if checkpoint.has_segments:
                segments.convert(store.database, stage, range(*checkpoint.fragments))
            StoredTables(RecordBuffer(store.database, write_through=True), tables, only_some=True)

        await asyncio.to_thread(load)
        yield checkpoint
