"""Reads the topic of visits."""

from collections.abc import AsyncIterator

import msgspec

from streams.kafka.cluster import Cluster
from streams.kafka.options import KafkaOptions


class Visit(msgspec.Struct, frozen=True, gc=False):
    visitor_id: str
    start: str
    end: str
    clicks: int
    user_id: str | None


_visit = msgspec.json.Decoder(Visit).decode


async def visit_changes(kafka: KafkaOptions, offsets: dict[int, int]) -> AsyncIterator[tuple[str, Visit | None]]:
    """Yield (visit id, visit) up to the topic's present end. A visit of None means that it was withdrawn.

    Reading starts at `offsets`, by partition. That dict is updated in place, so the next call yields only what is new.
    """
    async with Cluster.connect(kafka) as cluster:
        async for record in cluster.records(cluster.topics.visits.name, offsets):
            yield record.key.decode(), None if record.value is None else _visit(record.value)
            offsets[record.partition] = record.offset + 1
