"""`stitch publish`: put logs on the site's topic of clicks, in order of day."""

import asyncio
import sys
from collections.abc import Iterator
from functools import partial

from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.inputs.options import LogInput
from streams.inputs.raw import raw_by_day
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import KafkaOptions
from streams.site.publish_settings import describe_inherited, history_settings
from streams.site.publishing import MAX_RECORD_BYTES, publish
from streams.site.record import consent_paths, describe_unmatched
from streams.site.topic import record_consent_match, site_once_founded


def run(kafka: KafkaOptions, settings: InputSettings, logs: list[LogInput], again: bool) -> None:
    quiet_libraries()
    asyncio.run(_publish(kafka, settings, logs, again))


async def _publish(kafka: KafkaOptions, given: InputSettings, logs: list[LogInput], again: bool) -> None:
    async with Cluster.connect(kafka) as cluster:
        site = await site_once_founded(cluster)
        settings = history_settings(site, given) if site else given
        inherited, on_match = describe_inherited(settings, given), None
        if site and site.unmatched_consent:
            if consent_paths(settings.field_map) == site.unmatched_consent:
                visit_ends = await cluster.ends(cluster.partitions(cluster.topics.visits.name))
                on_match = partial(_record_match, cluster, site.unmatched_consent, any(visit_ends.values()))
            else:
                print(describe_unmatched(site), file=sys.stderr)
        done = await publish(cluster, _days(logs, settings, inherited), again=again, after_first_clicks=on_match)
    if inherited:
        print(inherited)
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


def _days(logs: list[LogInput], settings: InputSettings, inherited: str) -> Iterator[list[bytes]]:
    """Yield the records of each day. An error also names the settings that were taken from the site."""
    try:
        yield from raw_by_day(logs, settings)
    except StitchError as error:
        if not inherited:
            raise
        raise StitchError(
            f"{error} {inherited} Where they differ, give their own, such as --map FIELD=PATH, or --map FIELD=- for "
            "a field that they lack."
        ) from None


async def _record_match(cluster: Cluster, paths: tuple[str, ...], knows_visitors: bool) -> None:
    """Record that the site's `--map consent=` paths are right, which puts its model in force.

    Logs yield no click unless some record has a value at `paths`, so the first published click proves them right.
    Workers cannot see that for themselves, because published records are already converted.
    """
    if knows_visitors:  # these clicks may hold their refusals, which must arrive before the first guess
        print("Waiting for the workers to read the first clicks, before the model comes into force.", file=sys.stderr)
        await cluster.catch_up(("decode", "profile"))
    await record_consent_match(cluster, paths)
