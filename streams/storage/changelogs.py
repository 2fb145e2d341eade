"""Reads what tasks have committed to their changelogs, without fencing them."""

import asyncio
from collections.abc import Iterable

from aiokafka import ConsumerRecord, TopicPartition

from stitch_core.errors import StitchError
from stitch_core.state.table import Table
from streams.formats import wire
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Reader
from streams.storage.segments import Segments, key_of
from streams.storage.store import CHECKPOINT, Checkpoint


class GapError(StitchError):
    """Compaction removed a segment before it was read."""


class ChangelogBuffer:
    """Records of a changelog, held until the commit that they belong to is whole."""

    def __init__(self) -> None:
        self.checkpoint = Checkpoint("")  # the last one, which ends each commit
        self._fragments: dict[bytes, bytes] = {}

    @property
    def live(self) -> range:
        return range(*self.checkpoint.fragments)

    def add(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            if record.key == CHECKPOINT:
                self.checkpoint = wire.unpack(record.value, Checkpoint)
            elif record.value is not None:
                self._fragments[record.key] = record.value

    def take(self, first: int) -> list[bytes]:
        """Return the fragments of complete commits from number `first` on, and drop them from the buffer."""
        try:
            taken = [self._fragments[key_of(number)] for number in range(first, self.live.stop)]
        except KeyError:
            raise GapError("Kafka compacted a changelog while it was being read. Try again.") from None
        self._fragments = {key: value for key, value in self._fragments.items() if key >= key_of(self.live.stop)}
        return taken


async def load_tables(cluster: Cluster, stage: str, partition: int, tables: dict[str, Table]) -> Checkpoint:
    """Fill a new stage's tables as of a task's last commit."""
    changelog, buffer = TopicPartition(cluster.topics.changelog(stage), partition), ChangelogBuffer()
    end = (await cluster.ends([changelog]))[changelog]
    async with Reader.open(cluster.servers, changelog, may_skip=True) as reader:
        while reader.position < end:
            buffer.add(await reader.read())
    await asyncio.to_thread(Segments(tables).load, buffer.live, buffer.take(buffer.live.start))
    return buffer.checkpoint
