"""`stitch tail`: print the feed as JSON lines."""

import asyncio
import sys

from streams.kafka.cluster import NEVER, Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import KafkaOptions
from streams.kafka.reader import Reader


def run(kafka: KafkaOptions, to_end: bool) -> None:
    quiet_libraries()
    asyncio.run(_tail(kafka, to_end))


async def _tail(kafka: KafkaOptions, to_end: bool) -> None:
    async with Cluster.connect(kafka) as cluster:
        feed = cluster.partitions(cluster.topics.merges.name)[0]
        end = (await cluster.ends([feed]))[feed] if to_end else NEVER
        async with Reader.open(cluster.servers, feed, may_skip=True) as reader:
            while reader.position < end:
                sys.stdout.buffer.writelines(record.value + b"\n" for record in await reader.read())
                sys.stdout.buffer.flush()
