"""`stitch publish`."""

import asyncio
import sys
from pathlib import Path

from streams.inputs import raw_by_day
from streams.live.cluster import Cluster
from streams.live.logs import quiet_libraries
from streams.live.options import KafkaOptions
from streams.live.publishing import MAX_RECORD_BYTES, publish


def run(kafka: KafkaOptions, logs: list[Path]) -> None:
    quiet_libraries()
    asyncio.run(_publish(kafka, logs))


async def _publish(kafka: KafkaOptions, logs: list[Path]) -> None:
    async with Cluster.connect(kafka) as cluster:
        done = await publish(cluster, raw_by_day(logs))
    print(f"Published {done.sent:,} records to {cluster.topics.clicks.name}.")
    if done.oversize:
        print(
            f"Records over {MAX_RECORD_BYTES:,} bytes, which Kafka does not take: {done.oversize:,}. The start of "
            f"each is in {cluster.topics.rejected.name}. A log should have one click a line.",
            file=sys.stderr,
        )
