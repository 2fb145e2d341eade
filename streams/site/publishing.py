"""Puts records on the topic PREFIX.clicks, each only once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, ProducerFenced
from xxhash import xxh3_64_intdigest

from stitch_core.base.types import Keys
from stitch_core.errors import StitchError
from streams.formats.rejects import RejectedLines, rejected_record
from streams.kafka.cluster import Cluster
from streams.kafka.writer import TRANSACTION_TIMEOUT_S, Records, describe_failure, open_producer, send, unkeyed

MAX_RECORD_BYTES = 1_000_000
_ABORT_TIMEOUT_S = 5
_HASH = np.dtype("<u8")
_RUN_RECORDS = 5000
_ROUND_RECORDS = 50_000


@dataclass
class PublishCounts:
    sent: int = 0
    oversize: int = 0
    rejected: int = 0
    skipped: int = 0  # an earlier run published them


async def publish(
    cluster: Cluster,
    days: Iterator[list[bytes]],
    *,
    again: bool = False,
    after_first_clicks: Callable[[], Awaitable[None]] | None = None,
) -> PublishCounts:
    """Send the records that no earlier run has sent, or with `again` all of them.

    Workers recognise a duplicate only within the window, so that cannot be left to them. Each round of records is
    committed together with the records' hashes. However a run ends, the next one knows exactly what is left.

    A day is committed before the next is sent, because a worker that reaches the end of an input partition assumes that
    no earlier day is still to come there.
    """
    topics, counts, runs = cluster.topics, PublishCounts(), count()
    await cluster.ensure([topics.clicks, topics.rejected, topics.published])
    try:
        # Opening the producer ends an interrupted run's transaction, so the hashes are read only afterwards.
        async with open_producer(cluster.servers, f"{topics.prefix}.publish") as producer:
            known = np.zeros(0, _HASH) if again else await _published_hashes(cluster)
            while (day := await asyncio.to_thread(next, days, None)) is not None:
                for start in range(0, len(day), _ROUND_RECORDS):
                    offered = day[start : start + _ROUND_RECORDS]
                    records, hashes = _unpublished(offered, known)
                    counts.skipped += len(offered) - len(records)
                    if not records:
                        continue
                    rejected = records if isinstance(day, RejectedLines) else []
                    *clicks, oversize = outputs = _spread(cluster, [] if rejected else records, runs)
                    outputs.append(unkeyed(topics.rejected.name, 0, rejected))
                    await _commit(producer, [*outputs, unkeyed(topics.published.name, 0, [hashes.tobytes()])])
                    counts.sent += sum(len(run.values) for run in clicks)
                    counts.oversize += len(oversize.values)
                    counts.rejected += len(rejected)
                if after_first_clicks and not isinstance(day, RejectedLines):
                    await after_first_clicks()
                    after_first_clicks = None
    except ProducerFenced as error:
        raise StitchError(
            f"another `stitch publish` has started on this site, and stopped this one after {counts.sent:,} records. "
            "Run this again when that has ended: it skips what was published."
        ) from error
    except (KafkaError, TimeoutError) as error:
        raise StitchError(
            f"{counts.sent:,} records were published, and then: {describe_failure(error)} "
            "Run this again once Kafka is well: it skips what was published."
        ) from error
    return counts


async def _published_hashes(cluster: Cluster) -> Keys:
    """Return the hashes of all records that were published before, in ascending order."""
    rounds = [record.value async for record in cluster.records(cluster.topics.published.name)]
    return np.sort(np.frombuffer(b"".join(rounds), _HASH))


def _unpublished(records: list[bytes], known: Keys) -> tuple[list[bytes], Keys]:
    """Return the records whose hashes are not in the sorted array `known`, and their hashes."""
    hashes = np.fromiter(map(xxh3_64_intdigest, records), _HASH, len(records))
    is_new = np.searchsorted(known, hashes) == np.searchsorted(known, hashes, "right")
    return list(compress(records, is_new.tolist())), hashes[is_new]


async def _commit(producer: AIOKafkaProducer, outputs: list[Records]) -> None:
    try:
        async with asyncio.timeout(TRANSACTION_TIMEOUT_S):
            await producer.begin_transaction()
            await send(producer, outputs)
            await producer.commit_transaction()
    except asyncio.CancelledError:
        # After Ctrl-C, an open transaction would hold up the live clicks behind it until it timed out.
        with suppress(KafkaError, TimeoutError, AssertionError):
            await asyncio.wait_for(producer.abort_transaction(), _ABORT_TIMEOUT_S)
        raise


def _spread(cluster: Cluster, records: list[bytes], runs: Iterator[int]) -> list[Records]:
    """Deal the records out to the topic's partitions in runs, round robin.

    The last item is for the rejected topic, and holds a line for each record that is too large for Kafka.
    """
    topic = cluster.topics.clicks.name
    fitting = [record for record in records if len(record) <= MAX_RECORD_BYTES]
    rejects = [
        rejected_record("publish", f"over {MAX_RECORD_BYTES} bytes", record)
        for record in records
        if len(record) > MAX_RECORD_BYTES
    ]
    return [
        *(
            unkeyed(topic, next(runs) % cluster.sizes[topic], fitting[start : start + _RUN_RECORDS])
            for start in range(0, len(fitting), _RUN_RECORDS)
        ),
        unkeyed(cluster.topics.rejected.name, 0, rejects),
    ]
