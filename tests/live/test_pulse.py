"""The tombstones that keep Kafka compacting the topics of an idle site."""

import asyncio
from dataclasses import replace

import pytest

from streams.kafka.cluster import Cluster
from streams.worker import stage_loop
from streams.worker.task import Task
from tests.live.counting import CountingStage, route
from tests.live.processes import read_all, run, until


@pytest.mark.parametrize(("stage", "name"), [("profile", "visits"), ("graph", "identities")])
def test_every_partition_gets_tombstones_for_the_empty_key(kafka, tmp_path, monkeypatch, stage, name):
    monkeypatch.setattr(stage_loop, "PULSE_INTERVAL_S", 0.1)

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            topic, ended = replace(getattr(cluster.topics, name), partitions=2), asyncio.Event()
            await cluster.ensure([*cluster.topics.of_stage(stage, 1), topic])

            async def has_pulsed_twice():
                return len(await read_all(cluster, topic.name)) >= 4

            async with Task.take_over(cluster, stage, 0, tmp_path) as task, asyncio.TaskGroup() as group:
                group.create_task(stage_loop.run_stage(task, ended, CountingStage, route))
                await asyncio.wait_for(until(has_pulsed_twice), 60)
                ended.set()
            return await read_all(cluster, topic.name)

    assert {(it.partition, it.key, it.value) for it in run(scenario())} == {(0, b"", None), (1, b"", None)}
