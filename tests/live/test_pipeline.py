"""Workers give the answer of a replay: to a backfill, and across a change of model."""

import asyncio
import json
from collections import Counter
from itertools import groupby, pairwise

import msgspec
import numpy as np
import pytest

from stitch_core.base.units import DAY_US
from stitch_core.decode import decode
from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.kafka.topics import STAGES
from streams.kafka.writer import open_producer, send, unkeyed
from streams.models.files import load_model, save_model
from streams.site.publishing import publish
from tests.live.answers import agreement, replay, shop_arrivals
from tests.live.processes import flags, run, until, worker_command

HOUR_US = DAY_US // 24
OPTIONS = WorkerOptions(profile_partitions=2, match_partitions=2)
PARTITIONS = ("--profile-partitions", 2, "--match-partitions", 2)


@pytest.fixture
def sharded(tmp_path):
    save_model(msgspec.structs.replace(load_model("default"), shards=3), tmp_path / "model.json")
    return tmp_path / "model.json"


def clicks(days):
    return shop_arrivals(1500, days)


def replayed(folder, lines, settings):
    (folder / "clicks.jsonl").write_bytes(b"\n".join(lines))
    replay(folder / "clicks.jsonl", folder / "replay", settings)
    return folder / "replay"


async def total_end(cluster, topic):
    return sum((await cluster.ends(cluster.partitions(topic.name))).values())


async def is_under_way(cluster):
    tasks = await cluster.progress(cluster.partitions(cluster.topics.clicks.name))
    decoded = sum(task.offset for task in tasks.values()) / await total_end(cluster, cluster.topics.clicks)
    return decoded > 0.4 and await total_end(cluster, cluster.topics.merges) > 0


def test_a_kill_amid_five_windows_of_backfill_changes_no_group(kafka, processes, tmp_path, sharded):
    lines, settings = clicks(15), ["--model", sharded, "--window", "3d"]
    out = replayed(tmp_path, [*lines, *lines[:50], b"not json"], settings)

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(cluster.topics.of_worker(OPTIONS))
            common = [*settings, *PARTITIONS, "--group-timeout", "6s"]
            workers = [processes.start(*worker_command(kafka, tmp_path / name), *common) for name in "ab"]
            await processes.alive_during(until(lambda: processes.have_shared(workers, OPTIONS)))
            victim = next(worker for worker in workers if "graph-0" in processes.held(worker))
            assert await asyncio.to_thread(main, ["publish", str(tmp_path / "clicks.jsonl"), *flags(kafka)]) == 0
            await processes.alive_during(until(lambda: is_under_way(cluster)))
            processes.kill(victim)
            feed_at_the_kill = await total_end(cluster, cluster.topics.merges)
            await processes.alive_during(cluster.catch_up(STAGES))
            assert await total_end(cluster, cluster.topics.merges) > feed_at_the_kill + 10, "the kill came mid-stream"
            return await agreement(cluster, out)

    assert run(scenario()).inferred > 100


def test_separate_stages_take_another_producers_backfill_with_late_clicks(kafka, processes, tmp_path, sharded):
    lines, settings = clicks(9), ["--model", sharded, "--window", "4d"]
    for at in range(len(lines) - 1, 10_000, -3000):  # besides the late ones, some are resent days later
        lines.insert(at, lines[at - 9001])
    out = replayed(tmp_path, [*lines, b"not json"], settings)

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            await cluster.ensure(cluster.topics.of_worker(OPTIONS))
            topic = cluster.topics.clicks.name
            await send(producer, [unkeyed(topic, 0, lines[::2]), unkeyed(topic, 1, [*lines[1::2], b"not json"])])
            workers = [
                processes.start(*worker_command(kafka, tmp_path / name), *settings, *PARTITIONS, "--stages", name)
                for name in ("decode,match", "profile,graph")
            ]
            await processes.alive_during(cluster.catch_up(STAGES))
            return await agreement(cluster, out), [processes.held(worker) for worker in workers]

    answer, held = run(scenario())
    assert answer.inferred > 100
    assert held[0] == {"decode-0", "decode-1", "match-0", "match-1"}
    assert held[1] == {"profile-0", "profile-1", "graph-0", "commands-0"}


def test_no_visitor_expires_before_match_has_scored_the_day_before(kafka, processes, tmp_path, sharded):
    lines = [*shop_arrivals(1000, 9, checkouts=0.2), b"not json"]
    settings = ["--model", sharded, "--window", "2d", "--retention", "4d"]
    out = replayed(tmp_path, lines, settings)

    def start(stages):
        processes.start(*worker_command(kafka, tmp_path / stages), *settings, *PARTITIONS, "--stages", stages)

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:

            async def profiles():
                return (await cluster.progress(cluster.inputs("profile"))).values()

            async def is_at_retention():
                return any(task.is_at_retention for task in await profiles())

            await cluster.ensure(cluster.topics.of_worker(OPTIONS))
            await send(producer, [unkeyed(cluster.topics.clicks.name, 0, lines)])
            start("decode,profile,graph")
            await until(is_at_retention)
            await asyncio.sleep(3)
            assert sum(task.counts["accepted"] for task in await profiles()) < 0.6 * len(lines)
            start("match")
            await cluster.catch_up(STAGES)
            return await agreement(cluster, out)

    assert run(processes.alive_during(scenario())).inferred > 100


def test_clicks_that_trickle_in_over_three_windows_give_the_groups_of_a_replay(kafka, processes, tmp_path):
    """In the three hours around midnight they come a few at a time, and each few is decoded before the next is sent."""
    lines, settings = [*clicks(9), b"not json"], ["--model", "default", "--window", "3d"]
    out = replayed(tmp_path, lines, settings)
    near_midnight = (decode(lines).clicks.rows["time_us"] + HOUR_US) % DAY_US < 3 * HOUR_US
    cuts = sorted({*np.flatnonzero(near_midnight)[::5].tolist(), *range(0, len(lines), 500), len(lines)})

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions(profile_partitions=2)))
            processes.start(*worker_command(kafka, tmp_path / "state"), *settings, "--profile-partitions", 2)
            for number, (start, end) in enumerate(pairwise(cuts)):
                await send(producer, [unkeyed(cluster.topics.clicks.name, number % 2, lines[start:end])])
                await cluster.catch_up(["decode"])
            await cluster.catch_up(STAGES)
            return await agreement(cluster, out)

    answer = run(processes.alive_during(scenario()))
    assert answer.inferred > 100


def test_a_rollout_does_what_its_dry_run_said(kafka, processes, tmp_path, capsys):
    """The old model is the new one with a higher threshold, so next to nothing should split."""
    new, options, lines = load_model("default"), WorkerOptions(profile_partitions=2), [b"not json", *clicks(6)]
    stricter = msgspec.structs.replace(new.cut, threshold=(1 + new.cut.threshold) / 2)
    save_model(msgspec.structs.replace(new, cut=stricter), tmp_path / "old.json")
    out = replayed(tmp_path, lines, ["--model", "default"])

    def start(name):
        command = worker_command(kafka, tmp_path / name)
        return processes.start(*command, "--model", tmp_path / "old.json", "--profile-partitions", 2)

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(cluster.topics.of_worker(options))
            workers = list(map(start, "ab"))
            await publish(cluster, iter([lines[:-2000]]))
            await cluster.catch_up(STAGES)
            await until(lambda: processes.have_shared(workers, options))
            assert await asyncio.to_thread(main, ["rollout", "default", "--dry-run", *flags(kafka)]) == 0
            foreseen = json.loads(capsys.readouterr().out)
            assert await asyncio.to_thread(main, ["rollout", "default", *flags(kafka)]) == 0
            await publish(cluster, iter([lines[-2000:]]))
            await cluster.catch_up(STAGES)
            return await agreement(cluster, out), foreseen

    answer, foreseen = run(processes.alive_during(scenario()))
    assert [model for model, _ in groupby(event.model for event in answer.events)][1:] == [new.fingerprint()]
    caused = Counter(event.type for event in answer.events if event.reason == "model")
    print(f"{answer.inferred} inferred pairs. The new model caused {dict(caused)}.")
    assert caused["merge"] > 10 * caused["split"]
    assert (foreseen["merges"]["events"], foreseen["splits"]["events"]) == (caused["merge"], caused["split"])
