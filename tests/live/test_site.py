"""A site's settings and model live in Kafka. Commands change them, and no worker's start does."""

import asyncio
import json
import zlib
from dataclasses import fields
from pathlib import Path

import msgspec
import pytest

from stitch_core.browsing.reader import Browsing
from stitch_core.errors import StitchError
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.settings import Settings
from streams.formats import fragments
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.kafka.writer import Records, open_producer, send
from streams.models.files import save_model
from streams.site.record import LOCAL, SiteRecord
from streams.site.topic import change_site, read_site
from tests.live.desk import at_desk, metrics
from tests.live.processes import read_all, run, until
from tests.support.clicks import CAFE, HOME, click, lines, passers
from tests.support.models import ip_model

OLD = [click("old-phone", user_id="old"), click("old-laptop", user_id="old"), *passers(0)]
RECENT = [*passers(10), *(click(f"{ip}-{n}", 10, ip=ip) for ip in (HOME, CAFE) for n in (1, 2))]
MODEL = ip_model()


def bases(rows):
    return {visitor: row["basis"] for visitor, row in rows.items()}


def named_models(worker):
    return [key[1] for key in metrics(worker) if key[0] == "stitch_model_info"]


async def stray_workers_change_nothing(desk):
    """Gives the one that is left."""
    rows, events = await desk.rows(), await desk.events()
    words = await desk.refusal("short", "logins-only", "--window", "2d", "--retention", "3d")
    assert "--window is '2d', but this site runs with '20d'" in words
    worker = await desk.start("main", "logins-only")
    await until(lambda: "graph-0" in desk.processes.held(worker))
    assert f"this site runs with model {MODEL.fingerprint()}, so that one is used" in desk.processes.log(worker)
    await desk.put(desk.cluster.topics.clicks.name, lines(passers(11)))
    assert (await desk.rows(), await desk.events()) == (rows, events)
    await until(lambda: named_models(worker) == [MODEL.fingerprint()])
    return worker


async def roll_out_and_back(desk, worker, model_path):
    rows, events = await desk.rows(), await desk.events()
    foreseen = json.loads((await desk.command("rollout", "logins-only", "--dry-run"))[1])
    assert await desk.events() == events
    assert (await desk.command("rollout", "logins-only"))[0] == 0
    caused = (await desk.events())[len(events) :]
    for kind in ("merge", "split"):
        happened = [event["visitor_ids"] for event in caused if event["type"] == kind]
        assert [example["visitor_ids"] for example in foreseen[f"{kind}s"]["examples"]] == happened
        assert foreseen[f"{kind}s"]["events"] == len(happened) == 2
    assert "inferred" not in bases(await desk.rows()).values()
    await until(lambda: named_models(worker) == [LOGINS_ONLY.fingerprint()])
    assert (await desk.command("rollout", model_path))[0] == 0
    assert bases(await desk.rows()) == bases(rows)


async def shorten(desk, worker):
    shorter = ("settings", "--window", "2d", "--retention", "3d")
    for more, last_words in (((), "Nothing was changed"), (("--apply",), "Changed.")):
        status, said = await desk.command(*shorter, *more)
        assert (status, "window: 20d -> 2d" in said, last_words in said) == (0, True, True)
        assert "erases 2 visitors with their logins and links, and evidence of 12," in said
    await until(lambda: desk.processes.log(worker).count("graph-0 starts") == 2)
    await desk.put(desk.cluster.topics.clicks.name, lines(passers(12)))
    await desk.cluster.catch_up(["decode", "profile", "match", "graph"])
    erased = [visitor for event in await desk.events() if event["type"] == "erase" for visitor in event["visitor_ids"]]
    assert erased == ["old-laptop", "old-phone"]
    assert "Set --retention to at least" in (await desk.command("settings", "--window", "9d", "--apply"))[1]
    assert "--format is 'shoe'" in (await desk.command("settings", "--format", "shoe", "--apply"))[1]
    status, said = await desk.command("settings", "--assume-consent", "no", "--apply")
    assert status == 2 and "rebuild: start workers with it under a new --prefix" in said
    assert "assume-consent: yes\n" in (await desk.command("settings"))[1]
    assert "window: 2d\n" in (await desk.command("settings"))[1]


def test_only_commands_change_a_sites_model_and_settings(kafka, processes, tmp_path, capsys):
    save_model(MODEL, tmp_path / "model")

    async def scenario(desk):
        assert "no worker of this release has run" in (await desk.command("rollout", "default"))[1]
        first = await desk.start("main", tmp_path / "model", "--window", "20d")
        await desk.put(desk.cluster.topics.clicks.name, lines(OLD + RECENT))
        assert list(bases(await desk.rows()).values()).count("inferred") == 4
        await desk.stop(first)
        worker = await stray_workers_change_nothing(desk)
        await roll_out_and_back(desk, worker, tmp_path / "model")
        await shorten(desk, worker)

    at_desk(scenario, kafka, processes, capsys)


def test_nothing_is_guessed_until_the_path_of_consent_has_matched(kafka, processes, tmp_path, capsys):
    save_model(MODEL, tmp_path / "model")
    unasked = [click(name, ip=HOME) for name in ("a", "b")]
    refusing = [click(name, ip=CAFE, privacy={"ok": False}) for name in ("c", "d")]

    async def scenario(desk):
        topic = desk.cluster.topics.clicks.name
        worker = await desk.start("main", tmp_path / "model", "--map", "consent=privacy.okay")
        await desk.put(topic, lines(unasked + refusing))
        assert await desk.rows() == {}
        await until(lambda: named_models(worker) == [LOGINS_ONLY.fingerprint()])
        assert "No record has had a value at --map consent=privacy.okay" in processes.log(worker)

        assert (await desk.command("settings", "--map", "consent=privacy.ok", "--apply"))[0] == 0
        await until(lambda: processes.log(worker).count("decode-0 starts") == 2)
        assert await desk.rows() == {}
        await desk.put(topic, lines(refusing))
        await until(lambda: named_models(worker) == [MODEL.fingerprint()])
        assert bases(await desk.rows()) == {"a": "inferred", "b": "inferred"}
        assert not {"c", "d"} & {visitor for event in await desk.events() for visitor in event["visitor_ids"]}

        await desk.stop(worker)
        worker = await desk.start("main", tmp_path / "model")
        await desk.put(topic, lines([click("e", ip=HOME)]))
        assert bases(await desk.rows())["e"] == "inferred"
        assert "No record has had" not in processes.log(worker)

    at_desk(scenario, kafka, processes, capsys)


def test_a_worker_stops_while_its_first_consent_waits_for_the_profiles(kafka, processes, capsys):
    async def scenario(desk):
        cluster = desk.cluster
        worker = await desk.start("main", "logins-only", "--map", "consent=ok")
        await desk.put(cluster.topics.clicks.name, lines(passers(0)))  # a day begins only once the profiles are told
        await desk.rows()
        await desk.stop(worker)
        worker = await desk.start("main", "logins-only", "--stages", "decode")
        await desk.put(cluster.topics.clicks.name, lines([click("a", ok=False)]))
        await asyncio.wait_for(cluster.catch_up(["decode"]), 60)
        await desk.stop(worker)
        assert "decode-0 is released" in processes.log(worker)
        assert (await read_site(cluster)).unmatched_consent

    at_desk(scenario, kafka, processes, capsys)


async def restore_released_topics(cluster):
    """Where a transaction's marker stood in a stage's input, a fragment that belongs to nothing keeps the offsets."""
    stored = msgspec.msgpack.decode(zlib.decompress((Path(__file__).parent / "released/topics.msgpack.z").read_bytes()))
    names = {cluster.topics.prefix + name for name, _, _ in stored}
    await cluster.ensure(
        [it for it in cluster.topics.of_worker(WorkerOptions(profile_partitions=2)) if it.name in names]
    )
    filler = (b"nobody", fragments.split(bytes(fragments.FRAGMENT_BYTES + 1))[1])
    async with open_producer(cluster.servers) as producer:
        for name, partition, records in stored:
            if records := [record or filler for record in records if record or name.endswith(".input")]:
                await send(producer, [Records(cluster.topics.prefix + name, partition, *zip(*records, strict=True))])


def test_a_site_that_the_release_ran_upgrades_in_place(kafka, processes, capsys):
    """released/make_topics.py says what is in it."""

    async def scenario(desk):
        await restore_released_topics(desk.cluster)
        before = await desk.events()
        assert "--window 30d and --retention 400d would erase" in await desk.refusal("main", "logins-only")
        worker = await desk.start("main", "logins-only", "--window", "60d")
        await desk.put(desk.cluster.topics.clicks.name, lines([click("home-3", 40, ip=HOME)]))
        rows, events = await desk.rows(), await desk.events()
        assert "was replaced" not in processes.log(worker)
        return rows, events[: len(before)], events[len(before) :]

    rows, before, after = at_desk(scenario, kafka, processes, capsys)
    guessed = dict.fromkeys(["home-1", "home-2", "home-3", "cafe-1", "cafe-2"], "inferred")
    assert bases(rows) == {"ann-phone": "login", "ann-laptop": "login"} | guessed
    assert sorted(visitor for event in after for visitor in event["visitor_ids"]) == ["cafe-1", "cafe-2", "home-3"]
    assert [event["seq"] for event in before + after] == list(range(1, len(before + after) + 1))
    assert len({event["epoch"] for event in before + after}) == 1
    assert rows["home-3"]["identity_id"] == next(it["identity_id"] for it in before if "home-1" in it["visitor_ids"])


def test_writers_at_one_moment_lose_no_change_and_found_one_site(kafka):
    changes = [{"window": "9d"}, {"visit-gap": "1h"}, {"assume-consent": "no"}]
    large = LOGINS_ONLY.encode().decode() + " " * 2 * fragments.FRAGMENT_BYTES

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
            await asyncio.gather(
                *(
                    change_site(cluster, lambda it, own=own: it.with_settings(own), SiteRecord.new(own, large))
                    for own in changes
                )
            )
            return await read_site(cluster), await read_all(cluster, cluster.topics.input("match"))

    site, announced = run(scenario())
    assert site == SiteRecord.new(changes[0] | changes[1] | changes[2], large)
    assert len(announced) == 3, "one model, in three fragments"


def test_every_setting_is_the_sites_or_a_workers_own_and_is_compared_by_value():
    site = SiteRecord.new({"visit-gap": "60m", "geoip": "here.mmdb"}, "")
    assert {*site.stored_settings, *LOCAL} == {field.metadata["name"] for field in fields(Settings)}
    site.check({"visit-gap": "1h", "geoip": "there.mmdb"})
    assert site.settings({"geoip": "there.mmdb"}) == Settings(visit_gap_s=3600, geoip="there.mmdb")
    with pytest.raises(StitchError, match="stitch settings --map visitor_id=cookie"):
        site.check({"map": "visitor_id=cookie"})


def test_profiles_go_on_reading_trails_while_the_model_is_logins_only():
    browsing = Browsing(neighbours=3)
    site = SiteRecord.new({}, msgspec.structs.replace(MODEL, browsing=browsing).encode().decode())
    paused = site.with_model(LOGINS_ONLY).with_model(LOGINS_ONLY)
    assert [it.keeps_trails for it in (site, paused, paused.with_model(MODEL))] == [True, True, False]
