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
    """Visits by id, up to the topic's present end. None withdraws one.

    It starts at `offsets`, by partition, and moves them on, so the next call gives only what is new.
    """
    async with Cluster.connect(kafka) as cluster:
        async for record in cluster.records(cluster.topics.visits.name, offsets):
            yield record.key.decode(), None if record.value is None else _visit(record.value)
            offsets[record.partition] = record.offset + 1
