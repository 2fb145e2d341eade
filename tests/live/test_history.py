"""`publish` reads logs as the site reads its topic, and loses no refusal."""

import asyncio

import pytest

from stitch_core.clicks.batch import Consent
from stitch_core.decode import Decoder
from streams.kafka.options import WorkerOptions
from streams.models.files import save_model
from streams.site.record import SiteRecord
from streams.site.topic import change_site, read_site
from tests.live.desk import at_desk
from tests.live.processes import read_all
from tests.support.clicks import CAFE, HOME, click, lines, write_log
from tests.support.models import ip_model

CHOICES = {"categoryPreferences": {"Analytics": False, "Advertising": True}}
SEGMENT = {"type": "page", "anonymousId": "a", "messageId": "1", "timestamp": "2026-01-10T10:00:00Z"}
MAPPED = {"map": "consent=privacy.ok"}


async def found_site(cluster, settings):
    await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
    await change_site(cluster, lambda it: it, SiteRecord.new(settings, ip_model().encode().decode()))


async def as_a_worker_reads(cluster):
    records = [record.value for record in await read_all(cluster, cluster.topics.clicks.name)]
    return Decoder((await read_site(cluster)).settings({})).decode(records)


@pytest.mark.parametrize(
    ("settings", "record", "own", "stays_unmatched"),
    [
        ({"consent-category": "Analytics"}, SEGMENT | {"context": {"consent": CHOICES}}, [], False),
        (MAPPED, SEGMENT | {"privacy": {"ok": False}}, [], False),
        (MAPPED, click("a", cookie="b", privacy={"ok": False}), ["--map", "visitor_id=cookie"], False),
        (
            MAPPED | {"format": "snowplow"},
            SEGMENT | {"ok": False},
            ["--map", "consent=ok", "--format", "segment"],
            True,
        ),
    ],
)
def test_a_refusal_is_published_as_one(kafka, processes, tmp_path, capsys, settings, record, own, stays_unmatched):
    async def scenario(desk):
        await found_site(desk.cluster, settings)
        assert (await desk.command("publish", write_log(tmp_path / "log.jsonl", [record]), *own))[0] == 0
        assert (await as_a_worker_reads(desk.cluster)).clicks.rows["consent"].tolist() == [Consent.REFUSED]
        assert bool((await read_site(desk.cluster)).unmatched_consent) == stays_unmatched

    at_desk(scenario, kafka, processes, capsys)


def test_logs_in_which_refusals_would_be_missed_are_refused(kafka, processes, tmp_path, capsys):
    log = write_log(tmp_path / "log.jsonl", [click("a")])

    async def scenario(desk):
        await found_site(desk.cluster, MAPPED | {"consent-category": "Analytics"})
        status, said = await desk.command("publish", log)
        assert status == 2 and "no refusal would be seen" in said and "the site's --map consent=privacy.ok" in said
        status, said = await desk.command("publish", log, "--consent-category", "Advertising")
        assert status == 2 and "this site runs with 'Analytics'" in said
        assert await read_all(desk.cluster, desk.cluster.topics.clicks.name) == []
        assert "Published 1 " in (await desk.command("publish", log, "--map", "consent=-"))[1]
        assert (await read_site(desk.cluster)).unmatched_consent

    at_desk(scenario, kafka, processes, capsys)


def test_publish_waits_for_the_settings_of_a_first_worker_that_is_starting(kafka, processes, tmp_path, capsys):
    log = write_log(tmp_path / "log.jsonl", [SEGMENT | {"privacy": {"ok": False}}])

    async def scenario(desk):
        await desk.cluster.ensure([desk.cluster.topics.site])
        publishing = asyncio.create_task(desk.command("publish", log))
        assert not (await asyncio.wait([publishing], timeout=1))[0]
        await found_site(desk.cluster, MAPPED)
        assert (await publishing)[0] == 0
        assert (await as_a_worker_reads(desk.cluster)).clicks.rows["consent"].tolist() == [Consent.REFUSED]

    at_desk(scenario, kafka, processes, capsys)


def test_the_sites_client_hop_counts_once(kafka, processes, tmp_path, capsys):
    record = click("a", ip=f"{HOME}, {CAFE}")

    async def scenario(desk):
        await found_site(desk.cluster, {"client-hop": "2"})
        await desk.command("publish", write_log(tmp_path / "log.jsonl", [record]))
        assert list((await as_a_worker_reads(desk.cluster)).raw_fields.ip) == [HOME]

    at_desk(scenario, kafka, processes, capsys)


def test_a_history_puts_the_model_in_force_after_its_first_refusals(kafka, processes, tmp_path, capsys):
    save_model(ip_model(), tmp_path / "model")
    unasked = [click(name, ip=ip) for name, ip in zip("abcd", (HOME, HOME, CAFE, CAFE), strict=True)]
    refusing = [click(name, ip=CAFE, privacy={"ok": False}) for name in "cd"]

    async def scenario(desk):
        await desk.start("main", tmp_path / "model", "--map", MAPPED["map"])
        await desk.put(desk.cluster.topics.clicks.name, lines(unasked))
        assert await desk.rows() == {}
        assert (await desk.command("publish", write_log(tmp_path / "log.jsonl", refusing)))[0] == 0
        assert {visitor: row["basis"] for visitor, row in (await desk.rows()).items()} == dict.fromkeys(
            "ab", "inferred"
        )
        assert {visitor for event in await desk.events() for visitor in event["visitor_ids"]} == {"a", "b"}

    at_desk(scenario, kafka, processes, capsys)
