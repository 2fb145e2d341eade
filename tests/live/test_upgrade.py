"""A worker of release 0.1.0 runs a site on a real broker, and today's takes over from it."""

import json
import os
import subprocess
from pathlib import Path

import msgspec
import pytest

from stitch_core.events import Event
from streams.kafka.options import WorkerOptions
from streams.kafka.topics import STAGES
from tests.live.answers import shop_days
from tests.live.desk import at_desk
from tests.live.processes import flags, until
from tests.support.disks import on_disk
from tests.support.feed import Fold


@pytest.fixture
def release(tmp_path):
    """How to start a process on that release's code."""
    archive = subprocess.run(["git", "archive", "397c99d"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}


def test_a_site_keeps_its_epoch_ids_rows_and_erasures(kafka, processes, capsys, release):
    *history, last_day = shop_days(150, 4)
    folder = processes.folder / "main"

    async def put(desk, records):
        await desk.put(desk.cluster.topics.clicks.name, records)
        return await desk.rows()

    async def run_release(desk):
        await desk.cluster.ensure(desk.cluster.topics.of_worker(WorkerOptions(profile_partitions=2)))
        worker = await desk.start("main", "default", "--scrub-after", "1h", **release)
        for day in history:
            rows = await put(desk, day)
        gone = next(visitor for visitor, row in rows.items() if row["basis"] == "login")
        processes.killed.append(
            forget := processes.start("streams", "forget", "--visitor", gone, *flags(kafka), **release)
        )
        await until(lambda: forget.poll() is not None)
        assert forget.returncode == 0, processes.log(forget)
        rows = await desk.rows()
        # As in a rolling upgrade, today's worker answers lookups while the release still runs every task.
        asker = await desk.start("asker", "default", "--stages", "none")
        await desk.sees(asker, next(visitor for visitor, row in rows.items() if row["basis"] == "inferred"), "inferred")
        await desk.stop(worker)
        assert gone.encode() in await desk.stored("graph")
        return asker, gone, rows, await desk.events()

    async def scenario(desk):
        asker, gone, before, events = await run_release(desk)
        worker = await desk.start("main", "default")
        await until(lambda: len(processes.held(worker)) == 7)
        its_clicks = [record for day in history for record in day if json.loads(record)["visitor_id"] == gone]
        assert await put(desk, its_clicks) == before
        assert (gone in before, await desk.events()) == (False, events)
        for visitor, row in list(before.items())[::20]:
            for answering in (worker, asker):
                await desk.sees(answering, visitor, row["basis"])
                said = (await desk.stitch("lookup", "--visitor", visitor, "--http", answering.address))[1]
                assert json.loads(said)["identity_id"] == row["identity_id"]

        async def is_scrubbed():
            return gone.encode() not in await desk.stored(*STAGES[1:]) and not on_disk(folder, gone)

        await until(is_scrubbed)
        assert not list(folder.rglob("*.blob"))
        after = await put(desk, last_day)
        newcomer = min(after.keys() - before.keys())
        await desk.sees(asker, newcomer, after[newcomer]["basis"])
        return events, await desk.events(), after

    before, events, rows = at_desk(scenario, kafka, processes, capsys)
    fold = Fold()
    for event in msgspec.convert(events, list[Event]):
        fold.take(event)  # which allows no gap and no repeat
    assert {visitor: row.identity_id for visitor, row in fold.rows.items()} == {
        visitor: row["identity_id"] for visitor, row in rows.items()
    }
    assert (len(events) > len(before), len({event["epoch"] for event in events})) == (True, 1)
