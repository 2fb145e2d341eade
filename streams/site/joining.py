"""How a starting worker gets its site's record.

If Kafka has one, the worker's settings are checked against it. Otherwise the worker stores one: for a new site, or for
a site that release 0.1.0 ran without a record.
"""

import logging
from dataclasses import replace

from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.graph.people import ROWS_A_READ
from stitch_core.match import MatchStage
from stitch_core.messages import Adopt
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.settings import Settings
from streams.formats import wire
from streams.formats.fragments import Assembler
from streams.inputs.decoders import open_decoder
from streams.kafka.cluster import Cluster
from streams.site.previews import losses_under
from streams.site.record import SettingTexts, SiteRecord
from streams.site.topic import change_site, read_site
from streams.storage.snapshots import snapshot

_log = logging.getLogger(__name__)


def check_start(cluster: Cluster, model: Model | None, given: SettingTexts) -> None:
    """Refuse a start that cannot work, before any topic is created with this worker's numbers of partitions."""
    check_input_exists(cluster)
    if cluster.topics.changelog("match") not in cluster.sizes:
        _needed(model)
        _checked_site(cluster, given, "")


def check_input_exists(cluster: Cluster) -> None:
    if (topic := cluster.topics.external_input) and topic not in cluster.sizes:
        raise StitchError(
            f"--input-topic is {topic!r}, but Kafka at {cluster.servers} has no such topic. Check the name."
        )


async def join_site(cluster: Cluster, model: Model | None, given: SettingTexts) -> SiteRecord:
    """Return the site's record. Only the first worker's model, settings and input topic are stored in it."""
    if not (site := await read_site(cluster)):
        site = await change_site(cluster, lambda stored: stored, await _first_site(cluster, model, given))
    site.check(given, cluster.topics)
    if model and model.fingerprint() != site.model.fingerprint():
        _log.warning(
            "--model is %s, but this site runs with model %s, so that one is used. `stitch rollout` changes it.",
            model.fingerprint(),
            site.model.fingerprint(),
        )
    return site


def _checked_site(cluster: Cluster, given: SettingTexts, model_text: str) -> SiteRecord:
    site = SiteRecord.new(given, model_text, cluster.topics.external_input)
    open_decoder(site.settings(given))  # raises for a --format or a --geoip that no worker could use
    return site


def _needed(model: Model | None) -> Model:
    if model is None:
        raise StitchError(
            "--model is not set, and a worker publishes guesses about real people. Give a file from `stitch train`, "
            "default for the cautious model that ships, or logins-only to guess nothing."
        )
    return model


async def _first_site(cluster: Cluster, model: Model | None, given: SettingTexts) -> SiteRecord:
    """Build the record for a site that has none. If release 0.1.0 ran here, its model is kept."""
    if not (adopted := await _last_adopted(cluster)):
        return _checked_site(cluster, given, _needed(model).encode().decode())
    # Its match stored no evidence by day. A new sharding has the profile partitions send that.
    site = replace(_checked_site(cluster, given, adopted), sharding_number=1)
    # Release 0.1.0 stored no settings, but its state shows whether the given window or retention is too short.
    if any(losses := await losses_under(cluster, site.settings(given))):
        raise StitchError(
            f"--window {site.texts['window']} and --retention {site.texts['retention']} would erase "
            f"{losses.erased:,} visitors, and evidence of {losses.losing_evidence:,}. Start the first worker of this "
            "release with the settings that the site has run with. `stitch settings` can shorten them afterwards."
        )
    if site.unmatched_consent and await _has_stated_consent(cluster):
        return site.with_consent_at(site.unmatched_consent)
    return site


async def _has_stated_consent(cluster: Cluster) -> bool:
    """Whether any stored visitor has ever granted or refused consent."""
    tables = GraphStage(LOGINS_ONLY, Settings(), epoch="").tables
    async with snapshot(cluster, "graph", 0, tables):
        pages = (tables["visitors"].rows[slots] for slots in tables["visitors"].in_parts(ROWS_A_READ))
        return any(rows["refused_us"].any() or rows["granted_us"].any() for rows in pages)


async def _last_adopted(cluster: Cluster) -> str | None:
    """Return the text of the last model sent to the match stage, whether or not the stage has read it yet."""
    tables, assembler = MatchStage(LOGINS_ONLY, Settings()).tables, Assembler()
    async with snapshot(cluster, "match", 0, tables) as checkpoint:
        adopted: str | None = tables["model"].texts[0] if len(tables["model"]) else None
    async for record in cluster.records(cluster.topics.input("match"), {0: checkpoint.resume_offset}, only=0):
        if record.key == b"model" and (payload := assembler.add(None, record.offset, record.value)):
            adopted = next(message.model for message in wire.unpack_messages(payload) if isinstance(message, Adopt))
    return adopted
