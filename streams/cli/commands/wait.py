"""`stitch wait`."""

import asyncio

from stitch_core.errors import StitchError
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import STAGES, CommandOptions, KafkaOptions
from streams.site.topic import existing_site, site_once_founded


def run(kafka: KafkaOptions, options: CommandOptions) -> None:
    quiet_libraries()
    asyncio.run(_wait(kafka, options.wait_s))


async def _wait(kafka: KafkaOptions, wait_s: int) -> None:
    async with Cluster.connect(kafka) as cluster:
        site = await site_once_founded(cluster) or await existing_site(cluster)  # the second only raises
        cluster.topics = site.topics(kafka.prefix)
        try:
            await asyncio.wait_for(cluster.catch_up(STAGES), wait_s)
        except TimeoutError:
            raise StitchError(
                f"the workers did not catch up in {wait_s} s: they are down or behind. Their metrics "
                "stitch_lag_records and stitch_owed_work show which. Or give a longer --wait."
            ) from None
