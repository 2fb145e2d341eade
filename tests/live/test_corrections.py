"""An operator's day with real workers: lookups, corrections, an erasure and a new model."""

import asyncio
import json

import pytest

from stitch_core.errors import StitchError
from stitch_core.model.model import LOGINS_ONLY
from streams.kafka.cluster import Cluster
from streams.kafka.options import STAGES
from streams.models.files import save_model
from streams.site.hash_key import agree_on_key
from streams.storage import folders
from streams.storage.store import Store
from tests.live.desk import at_desk, latest, metrics
from tests.live.processes import read_all, run, until
from tests.support.clicks import CAFE, HOME, click, decoded, lines, passers
from tests.support.disks import on_disk
from tests.support.models import ip_model

# Random, so that no compression can hide them in a file.
TYPED_LOGIN, PHONE = "q7Zr1xKp9Wm3@example.com", "Vb8nT2yHc5Lw0sJd"
LOGIN = TYPED_LOGIN.lower()  # as an e-mail address is stored
CLICKS = [
    click(PHONE, ip=HOME, user_id=TYPED_LOGIN, lat=51.4321, lon=-0.1234),
    click("tablet", ip=HOME),
    *(click(visitor, ip=CAFE) for visitor in ("reader", "writer")),
    click("work"),
    *passers(0),
]


async def answer(desk, worker, asker):
    await desk.put(desk.cluster.topics.clicks.name, [*lines(CLICKS), *lines(CLICKS[:2]), b"not json"])
    await desk.sees(asker, "tablet", "inferred")
    await until(lambda: metrics(worker).get(("stitch_lag_records", "0", "graph")) == 0)
    await until(lambda: metrics(worker).get(("stitch_state_bytes", "0", "graph"), 0) > 1000)
    found = metrics(worker)
    assert [found["stitch_clicks_total", outcome] for outcome in ("accepted", "duplicate")] == [len(CLICKS), 2]
    assert found["stitch_rejects_total", "not valid JSON"] == 1
    assert found["stitch_events_total", "merge"] == found["stitch_click_to_merge_seconds_count",] > 0
    plain = int(decoded(CLICKS[:1]).rows["ip"][0]).to_bytes(8, "little")
    sent = b"".join(record.value for record in await read_all(desk.cluster, desk.cluster.topics.input("profile")))
    assert PHONE.encode() in sent
    assert plain[:5] not in sent + await desk.stored("profile", "match")


async def correct(desk, asker):
    await desk.put(desk.cluster.topics.input("commands"), [b"nonsense", b'{"type": "Forget"}'])
    assert (await desk.command("link", "work", "reader"))[0] == 0
    await desk.sees(asker, "work", "operator")
    status, said = await desk.command("unlink", "work", "nobody")
    assert (status, "no visitor 'nobody'" in said) == (2, True)


async def forget(desk, asker):
    topics, folder = desk.cluster.topics, desk.processes.folder / "main"
    dry = json.loads((await desk.command("forget", "--user", TYPED_LOGIN, "--dry-run"))[1])
    assert (dry["erased"], dry["unlinked"]) == ([PHONE], ["tablet"])
    assert LOGIN.encode() in await desk.stored("graph")
    assert on_disk(folder, PHONE)
    assert json.loads((await desk.command("forget", "--user", TYPED_LOGIN))[1])["erased"] == [PHONE]
    await desk.put(topics.clicks.name, lines(CLICKS))
    await desk.cluster.catch_up(STAGES)
    await desk.sees(asker, PHONE, None)
    for topic in (topics.identities, topics.visits):
        left = b"".join(latest(await read_all(desk.cluster, topic.name)).values())
        assert (b"tablet" in left, PHONE.encode() in left, LOGIN.encode() in left) == (True, False, False)

    async def is_scrubbed():
        stored = await desk.stored("profile", "match", "graph")
        return not any(text.encode() in stored or on_disk(folder, text) for text in (PHONE, LOGIN))

    await until(is_scrubbed)


def test_an_operators_day(kafka, processes, tmp_path, capsys):
    save_model(ip_model(), tmp_path / "model")

    async def day(desk):
        worker = await desk.start("main", tmp_path / "model")
        asker = await desk.start("asker", tmp_path / "model", "--stages", "none")
        await desk.cluster.refresh()
        await answer(desk, worker, asker)
        await correct(desk, asker)
        await forget(desk, asker)
        assert (await desk.command("rollout", "logins-only"))[0] == 0
        await desk.sees(asker, "writer", "alone")
        await desk.sees(asker, "work", "operator")
        assert (processes.held(asker), await asyncio.to_thread(processes.stop, asker)) == (set(), 0)
        return [json.loads(record.value) for record in await read_all(desk.cluster, desk.cluster.topics.merges.name)]

    events = at_desk(day, kafka, processes, capsys)
    assert [(event["reason"], event["visitor_ids"]) for event in events if event["type"] == "erase"] == [
        ("operator", [PHONE])
    ]
    assert (events[-1]["reason"], events[-1]["model"]) == ("model", LOGINS_ONLY.fingerprint())
    logs = "".join(map(processes.log, processes.started))
    assert not [secret for secret in (LOGIN, TYPED_LOGIN, HOME, "51.43") if secret in logs]


@pytest.mark.parametrize("first", ["", "the first key of this site"])
def test_workers_agree_on_the_key_and_another_is_refused(kafka, first):
    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure([cluster.topics.key])
            assert len(set(await asyncio.gather(*(agree_on_key(cluster, first) for _ in range(3))))) == 1
            for other in {"", "a later key of this site"} - {first}:
                with pytest.raises(StitchError, match="first start"):
                    await agree_on_key(cluster, other)
            return await read_all(cluster, cluster.topics.key.name)

    assert all(b"first key" not in record.value for record in run(scenario()))


def test_the_copy_of_a_partition_that_went_elsewhere_is_deleted(tmp_path):
    async def scenario():
        held, released = (Store(tmp_path / name, None) for name in ("graph-0", "profile-1"))
        released.close()
        janitor = asyncio.create_task(folders.delete_unused(tmp_path, 0.02))
        await until(lambda: [path.name for path in tmp_path.iterdir()] == ["graph-0"])
        janitor.cancel()
        held.close()

    run(scenario())
