"""A stage that counts keys, which shows any message that is skipped or taken twice. As a module, it is a worker."""

import asyncio
import sys
from functools import partial

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.messages import Census, Owed, Tally
from stitch_core.state.table import Table
from streams.formats import fragments, wire
from streams.kafka import log_levels
from streams.kafka.cluster import Cluster
from streams.kafka.options import KafkaOptions, WorkerOptions
from streams.kafka.writer import Records, unkeyed
from streams.worker.assignments import run_tasks
from streams.worker.stage_loop import run_stage

STAGE = "count"


class CountingStage:
    """Takes the keys in a census's `days`, and answers each step with the sum of its table."""

    def __init__(self, partition=0):
        self.table = Table([("count", "i8")])
        self.tables = {"counts": self.table}

    owed = Owed()

    def restore(self):
        pass

    def step(self, messages):
        for message in messages:
            slots, _ = self.table.claim(message.days)
            np.add.at(self.table.rows["count"], slots, 1)
            self.table.touch(slots)
        return [Tally(accepted=sum(len(message.days) for message in messages), duplicate=0), self.total]

    @property
    def total(self) -> int:
        return int(self.table.rows["count"].sum())


def route(task, results):
    totals = [b"%s %d" % (task.name.encode(), total) for total in results if isinstance(total, int)]
    return [unkeyed(task.cluster.topics.merges.name, 0, totals)]


def message(keys) -> Census:
    return Census(np.array(keys, np.uint64), Ragged(np.zeros(1, np.int64), np.zeros(0, np.uint64)))


def records(cluster, partition: int, keys, sender=b"test") -> Records:
    parts = fragments.split(wire.pack_messages([message(keys)]))
    return Records(cluster.topics.input(STAGE), partition, [sender] * len(parts), parts)


async def create_topics(cluster, partitions=1):
    await cluster.ensure([*cluster.topics.of_stage(STAGE, partitions), cluster.topics.merges])


run_counting = partial(run_stage, build=CountingStage, route=route)


async def main(broker, prefix, folder):
    log_levels.log_worker()
    async with Cluster.connect(KafkaOptions(broker, prefix)) as cluster:
        await run_tasks(cluster, WorkerOptions(folder, group_timeout_s=6), {STAGE: run_counting}, asyncio.Event())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
