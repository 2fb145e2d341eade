"""`stitch publish`."""

import asyncio
import sys

from stitch_core.settings import InputSettings
from streams.inputs import raw_by_day
from streams.live.cluster import Cluster
from streams.live.logs import quiet_libraries
from streams.live.options import KafkaOptions
from streams.live.publishing import MAX_RECORD_BYTES, publish
from streams.log_options import Log


def run(kafka: KafkaOptions, settings: InputSettings, logs: list[Log], again: bool) -> None:
    quiet_libraries()
    asyncio.run(_publish(kafka, settings, logs, again))


async def _publish(kafka: KafkaOptions, settings: InputSettings, logs: list[Log], again: bool) -> None:
    async with Cluster.connect(kafka) as cluster:
        done = await publish(cluster, raw_by_day(logs, settings), again=again)
    print(f"Published {done.sent:,} records to {cluster.topics.clicks.name}.")
    if done.skipped:
        print(f"Skipped {done.skipped:,} that were published before. --again sends them too.")
    if done.rejected:
        print(f"Rejected {done.rejected:,}. {cluster.topics.rejected.name} has each with its reason.")
    if done.oversize:
        print(
            f"Records over {MAX_RECORD_BYTES:,} bytes, which Kafka does not take: {done.oversize:,}. The start of "
            f"each is in {cluster.topics.rejected.name}. A log should have one click a line.",
            file=sys.stderr,
        )
