"""Reads and changes the site's record in Kafka."""

import asyncio
import random
import time
from collections.abc import Callable

from aiokafka.errors import KafkaError

from stitch_core.errors import StitchError
from stitch_core.messages import Adopt
from streams.formats import fragments, wire
from streams.kafka.cluster import Cluster
from streams.kafka.envelopes import broadcast
from streams.kafka.writer import TRANSACTION_TIMEOUT_S, Records, open_producer, send
from streams.site.record import SiteRecord

_ATTEMPTS = 10
FOUNDING_TIMEOUT_S = 60


async def read_site(cluster: Cluster) -> SiteRecord | None:
    if cluster.topics.site.name not in cluster.sizes:
        return None
    assembler, latest = fragments.Assembler(), None
    async for record in cluster.records(cluster.topics.site.name):
        latest = assembler.add(None, record.offset, record.value) or latest
    return wire.unpack(latest, SiteRecord) if latest else None


async def site_once_founded(cluster: Cluster) -> SiteRecord | None:
    """Return the site's record, or None if no worker has started.

    The first worker creates the topics a moment before it stores the record, so this waits if only the topic exists.
    """
    if cluster.topics.site.name not in cluster.sizes:
        return None
    until_s = time.monotonic() + FOUNDING_TIMEOUT_S
    while not (site := await read_site(cluster)):
        if time.monotonic() > until_s:
            raise StitchError(
                f"a worker has created {cluster.topics.site.name}, but none has stored the site's settings there. "
                "Start `stitch worker`, or see its log."
            )
        await asyncio.sleep(0.2)
        await cluster.refresh()
    return site


async def existing_site(cluster: Cluster) -> SiteRecord:
    if site := await read_site(cluster):
        return site
    raise StitchError(
        f"no worker of this release has run under --prefix {cluster.topics.prefix}. Check it, or start `stitch worker`."
    )


async def change_site(
    cluster: Cluster, change: Callable[[SiteRecord], SiteRecord], first: SiteRecord | None = None
) -> SiteRecord:
    """Store `change(record)`, or `first` if there is no record yet, and return what is stored.

    A new model is sent to every match partition in the same transaction. All writers share one transactional id, and
    each reads the record only after it has fenced the others. So no writer overwrites a change that it has not seen.
    """
    for attempt in range(1, _ATTEMPTS):
        try:
            return await _change(cluster, change, first)
        except KafkaError:  # most likely fenced by another writer
            await asyncio.sleep(random.random() * attempt)
    return await _change(cluster, change, first)


async def record_consent_match(cluster: Cluster, paths: tuple[str, ...]) -> None:
    """Put the site's model in force, since a record has had its consent at `paths`."""
    if (await existing_site(cluster)).unmatched_consent:  # unless another writer was first
        await change_site(cluster, lambda stored: stored.with_consent_at(paths))


async def _change(cluster: Cluster, change: Callable[[SiteRecord], SiteRecord], first: SiteRecord | None) -> SiteRecord:
    async with (
        asyncio.timeout(TRANSACTION_TIMEOUT_S),
        open_producer(cluster.servers, f"{cluster.topics.prefix}.model") as producer,
    ):
        old = await (read_site if first else existing_site)(cluster)
        new = change(old) if old else first
        assert new
        if new != old:
            parts = fragments.split(wire.pack(new))
            # The key is the fragment's index, so compaction keeps the fragments of the latest record.
            outputs = [Records(cluster.topics.site.name, 0, [b"%d" % at for at in range(len(parts))], parts)]
            if not old or (new.text_in_force, new.sharding) != (old.text_in_force, old.sharding):
                for stage in ("profile", "match"):
                    outputs += broadcast(cluster, "model", stage, [Adopt(new.text_in_force, new.sharding)])
            await producer.begin_transaction()
            await send(producer, outputs)
            await producer.commit_transaction()
        return new
