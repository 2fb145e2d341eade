"""`stitch settings`: show the live pipeline's settings, preview a change, and apply it."""

import asyncio

from streams.inputs.decoders import open_decoder
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import KafkaOptions
from streams.site.joining import check_input_exists
from streams.site.previews import losses_under
from streams.site.record import SettingTexts, describe_unmatched
from streams.site.topic import change_site, existing_site


def run(kafka: KafkaOptions, given: SettingTexts, apply: bool) -> None:
    quiet_libraries()
    asyncio.run(_settings(kafka, given, apply))


async def _settings(kafka: KafkaOptions, given: SettingTexts, apply: bool) -> None:
    async with Cluster.connect(kafka) as cluster:
        site = await existing_site(cluster)
        site.check_changeable(given)
        if new_input := site.input_difference(cluster.topics):
            check_input_exists(cluster)
        changes = {difference.name: difference.given for difference in site.differences(given)}
        changed = site.with_settings(changes)
        old, new = site.settings({}), changed.settings({})
        open_decoder(new)  # raises now for a --format that would stop every worker
        print(f"model: {site.model.fingerprint()}")
        read_now = site.topics(kafka.prefix).input("decode")
        print(f"input-topic: {read_now}" + (f" -> {new_input.given}" if new_input else ""))
        for name, text in site.texts.items():
            print(f"{name}: {text or '(unset)'}" + (f" -> {changes[name] or '(unset)'}" if name in changes else ""))
        if changed.unmatched_consent:
            print("\n" + describe_unmatched(changed))
        if not changes and not new_input:
            return
        if new.window_days < old.window_days or new.retention_days < old.retention_days:
            losses = await losses_under(cluster, new)
            print(
                f"\nThis erases {losses.erased:,} visitors with their logins and links, and evidence of "
                f"{losses.losing_evidence:,}, by the site's next day. Longer settings will not bring them back.",
                flush=True,
            )
        if apply:
            await change_site(cluster, lambda stored: stored.with_settings(changes).with_input(cluster.topics))
            print("\nChanged. Running workers follow within seconds. One that starts with the old values is refused.")
        else:
            print("\nNothing was changed. Repeat this with --apply.")
