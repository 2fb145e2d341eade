"""The live pipeline gives the answer of a replay."""

import asyncio
import csv
import itertools
import json
import subprocess
import sys
from collections import defaultdict

import pytest

from stitch_core.simulate import SITES, simulate
from streams.cli import main
from streams.live.cluster import Cluster
from streams.live.options import WorkerOptions
from streams.live.topics import STAGES
from tests.live.processes import flags, read_all, run, until

ROW = ("identity_id", "basis", "user_id", "inferred_user_id", "confidence")
OPTIONS = WorkerOptions(profile_partitions=2)


def write_log(path, days):
    lines = b"".join(simulate(SITES["shop"], 1500, days, seed=1).chunks()).splitlines()
    path.write_bytes(b"\n".join([*lines, *lines[:50], b"not json"]))
    return len(lines) + 51


def fold(events):
    rows = {}
    for event in events:
        for visitor in event["visitor_ids"]:
            rows[visitor] = None if event["type"] == "erase" else {field: event[field] for field in ROW}
    return {visitor: row for visitor, row in rows.items() if row}


def pairs(rows):
    """The pairs that share a login, and the other pairs that share an identity."""
    members = defaultdict(list)
    for visitor, row in sorted(rows.items()):
        members[row["identity_id"]].append(visitor)
    every = {pair for group in members.values() for pair in itertools.combinations(group, 2)}
    by_login = {pair for pair in every if all(rows[visitor]["basis"] == "login" for visitor in pair)}
    return by_login, every - by_login


def logins(rows):
    return {visitor: row["user_id"] for visitor, row in rows.items() if row["user_id"]}


def compacted(records):
    latest = {record.key.decode(): record.value for record in records}
    return {key: json.loads(value) for key, value in latest.items() if value is not None}


async def holder_of_the_graph(processes, workers):
    """Waits until the workers have shared the partitions out."""

    def holders():
        logs = {worker: processes.log(worker) for worker in workers}
        if all("starts" in log for log in logs.values()):
            return [it for it, log in logs.items() if log.count("graph-0 starts") > log.count("graph-0 is released")]
        return []

    await until(lambda: len(holders()) == 1)
    return holders()[0]


async def total_end(cluster, topic):
    return sum((await cluster.ends(cluster.partitions(topic.name))).values())


async def is_under_way(cluster):
    tasks = await cluster.progress(cluster.partitions(cluster.topics.clicks.name))
    decoded = sum(task.offset for task in tasks.values()) / await total_end(cluster, cluster.topics.clicks)
    return decoded > 0.4 and await total_end(cluster, cluster.topics.merges) > 0


async def stitch_with_a_kill(kafka, processes, log, settings):
    async with Cluster.connect(kafka) as cluster:
        topics = cluster.topics
        await cluster.ensure(topics.of_worker(OPTIONS))
        common = [*flags(kafka), *settings, "--profile-partitions", 2, "--group-timeout", "6s", "--state-dir"]
        workers = [processes.start("streams", "worker", *common, processes.folder / name) for name in "ab"]
        victim = await processes.alive_during(holder_of_the_graph(processes, workers))
        assert await asyncio.to_thread(main, ["publish", str(log), *flags(kafka)]) == 0
        await processes.alive_during(until(lambda: is_under_way(cluster)))
        processes.kill(victim)
        feed_at_the_kill = await total_end(cluster, topics.merges)
        await processes.alive_during(cluster.catch_up(STAGES))
        assert await total_end(cluster, topics.merges) > feed_at_the_kill + 10, "the kill came mid-stream"
        return [await read_all(cluster, topic.name) for topic in (topics.identities, topics.visits, topics.rejected)]


@pytest.mark.parametrize(("days", "window"), [(12, "30d"), (20, "4d")], ids=["within the window", "over five windows"])
def test_two_workers_and_a_kill_group_visitors_as_replay_does(kafka, processes, tmp_path, days, window):
    log, out, settings = tmp_path / "clicks.jsonl", tmp_path / "replay", ["--model", "default", "--window", window]
    records = write_log(log, days)
    assert main(["replay", str(log), "--out", str(out), *settings]) == 0
    with (out / "identities.csv").open(newline="") as file:
        replayed = {row["visitor_id"]: row for row in csv.DictReader(file)}
    summary = json.loads((out / "summary.json").read_text())

    identities, visits, rejected = run(stitch_with_a_kill(kafka, processes, log, settings))
    tail = subprocess.check_output([sys.executable, "-m", "streams", "tail", "--to-end", *flags(kafka)], timeout=120)
    events = [json.loads(line) for line in tail.splitlines()]
    live = fold(events)

    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len({event["epoch"] for event in events}) == 1
    assert {visitor: {field: row[field] for field in ROW} for visitor, row in compacted(identities).items()} == live

    (live_by_login, live_inferred), (by_login, inferred) = pairs(live), pairs(replayed)
    assert logins(live) == logins(replayed)
    assert live_by_login == by_login
    assert len(inferred) > 100
    assert len(live_inferred & inferred) >= 0.995 * max(len(inferred), len(live_inferred))

    replayed_visits = map(json.loads, (out / "visits.jsonl").read_text().splitlines())
    assert compacted(visits) == {visit["visit_id"]: visit for visit in replayed_visits}
    assert sum(visit["clicks"] for visit in compacted(visits).values()) == summary["accepted"]
    assert len(rejected) == records - summary["accepted"] - summary["duplicate"] > 0
