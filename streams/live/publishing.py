"""Puts records on the input topic."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from aiokafka.errors import KafkaError

from stitch_core.errors import StitchError
from streams.live.cluster import Cluster
from streams.live.rejected import RejectedLines, rejected_record
from streams.live.writer import Records, open_producer, send, unkeyed

MAX_RECORD_BYTES = 1_000_000
ACKNOWLEDGE_TIMEOUT_S = 60
_RUN_RECORDS = 5000
_ROUND_RECORDS = 50_000


@dataclass
class Published:
    sent: int = 0
    oversize: int = 0
    rejected: int = 0


async def publish(cluster: Cluster, days: Iterator[list[bytes]]) -> Published:
    """A day is acknowledged before the next is sent: a worker takes an input partition at its end to have no more."""
    await cluster.ensure([cluster.topics.clicks, cluster.topics.rejected])
    done, runs = Published(), 0
    async with open_producer(cluster.servers) as producer:
        while (day := await asyncio.to_thread(next, days, None)) is not None:
            for start in range(0, len(day), _ROUND_RECORDS):
                records = day[start : start + _ROUND_RECORDS]
                rejected = records if isinstance(day, RejectedLines) else []
                *clicks, oversize = outputs = _spread(cluster, [] if rejected else records, runs)
                outputs.append(unkeyed(cluster.topics.rejected.name, 0, rejected))
                try:
                    await asyncio.wait_for(send(producer, outputs), ACKNOWLEDGE_TIMEOUT_S)
                except (KafkaError, TimeoutError) as error:
                    raise StitchError(
                        f"Kafka at {cluster.servers} took {done.sent:,} records and then failed: {error!r}. "
                        "Publish again once it is well: workers drop the repeats that are within the window."
                    ) from error
                done.sent += sum(len(run.values) for run in clicks)
                done.oversize += len(oversize.values)
                done.rejected += len(rejected)
                runs += len(clicks)
    return done


def _spread(cluster: Cluster, records: list[bytes], runs: int) -> list[Records]:
    """Runs of records for the input's partitions in turn, and last the lines for those that Kafka would refuse."""
    topic = cluster.topics.clicks.name
    fitting = [record for record in records if len(record) <= MAX_RECORD_BYTES]
    rejects = [
        rejected_record("publish", f"over {MAX_RECORD_BYTES} bytes", record)
        for record in records
        if len(record) > MAX_RECORD_BYTES
    ]
    return [
        *(
            unkeyed(topic, run % cluster.sizes[topic], fitting[start : start + _RUN_RECORDS])
            for run, start in enumerate(range(0, len(fitting), _RUN_RECORDS), runs)
        ),
        unkeyed(cluster.topics.rejected.name, 0, rejects),
    ]
