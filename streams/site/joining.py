"""How a starting worker comes by its site: it founds one, takes over one that release 0.1.0 ran, or checks itself."""

import logging

from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.match.stage import check_partitions
from stitch_core.messages import Adopt
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.settings import Settings
from streams.formats import wire
from streams.formats.fragments import Assembler
from streams.inputs.decoders import open_decoder
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.site.previews import losses_under
from streams.site.record import Site, Texts
from streams.site.topic import change_site, read_site
from streams.storage.changelogs import load_tables

_log = logging.getLogger(__name__)


def check_start(cluster: Cluster, model: Model | None, given: Texts, options: WorkerOptions) -> None:
    """Refuse what cannot work, before any topic is made with this worker's numbers of partitions."""
    check_input_exists(cluster)
    if cluster.topics.changelog("match") not in cluster.sizes:
        check_partitions(_needed(model), options.match_partitions)
        _checked_site(cluster, given, "")


def check_input_exists(cluster: Cluster) -> None:
    if (own := cluster.topics.own_input) and own not in cluster.sizes:
        raise StitchError(
            f"--input-topic is {own!r}, but Kafka at {cluster.servers} has no such topic. Check the name."
        )


async def join_site(cluster: Cluster, model: Model | None, given: Texts) -> Site:
    """Only the first worker's model, settings and input topic are stored. No later start changes them."""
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


def _checked_site(cluster: Cluster, given: Texts, model_text: str) -> Site:
    site = Site.new(given, model_text, cluster.topics.own_input)
    open_decoder(site.settings(given))  # which refuses a --format or a --geoip that no worker could use
    return site


def _needed(model: Model | None) -> Model:
    if model is None:
        raise StitchError(
            "--model is not set, and a worker publishes guesses about real people. Give a file from `stitch train`, "
            "default for the cautious model that ships, or logins-only to guess nothing."
        )
    return model


async def _first_site(cluster: Cluster, model: Model | None, given: Texts) -> Site:
    if not (adopted := await _last_adopted(cluster)):
        check_partitions(model := _needed(model), cluster.sizes[cluster.topics.input("match")])
        return _checked_site(cluster, given, model.encode().decode())
    # That release stored no settings. Its state still shows a window or a retention that is too short.
    site = _checked_site(cluster, given, adopted)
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
    tables = GraphStage(LOGINS_ONLY, Settings(), epoch="").tables
    await load_tables(cluster, "graph", 0, tables)
    visitors = tables["visitors"].rows
    return bool(visitors["refused_us"].any() or visitors["granted_us"].any())


async def _last_adopted(cluster: Cluster) -> str | None:
    """The last model that the match stage was given, whether it has read it yet or not."""
    tables, assembler = MatchStage(LOGINS_ONLY).tables, Assembler()
    checkpoint = await load_tables(cluster, "match", 0, tables)
    adopted: str | None = tables["model"].texts[0] if len(tables["model"]) else None
    async for record in cluster.records(cluster.topics.input("match"), {0: checkpoint.resume_offset}, only=0):
        if record.key == b"model" and (payload := assembler.add(None, record.offset, record.value)):
            adopted = next(message.model for message in wire.unpack_messages(payload) if isinstance(message, Adopt))
    return adopted
