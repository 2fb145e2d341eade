"""Workers as real processes, and waiting on them with a deadline."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from deploy.local_broker import LocalBroker, local_cluster, missing_tools
from stitch_core.errors import StitchError
from streams.kafka.cluster import Cluster
from streams.kafka.options import KafkaOptions, WorkerOptions
from streams.kafka.topics import Topics

DEADLINE_S = 300  # with a cold cache, numba compiles for minutes on a busy machine
EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": "100",
    "delete.retention.ms": "1",
    "min.cleanable.dirty.ratio": "0.0001",
}


def give_up(reason: str) -> None:
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def own_broker(folder: Path, overrides, formatting=()) -> LocalBroker:
    """For a test that must configure or restart its broker."""
    _need_jars()
    return LocalBroker(folder, 0, overrides, formatting)


@contextmanager
def own_cluster(folder: Path, size: int):
    """Brokers that soon notice a dead worker, or a dead broker."""
    _need_jars()
    quick = {
        "group.min.session.timeout.ms": 1000,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 5000,
    }

    async def knows_all(broker):
        with suppress(StitchError):  # a broker that has just started may not even know of itself
            async with Cluster.connect(KafkaOptions(broker.address)) as cluster:
                return len((await cluster._admin.describe_cluster())["brokers"]) == size

    with local_cluster(folder, size, quick) as brokers:
        for broker in brokers:  # or topics would get fewer replicas
            run(until(partial(knows_all, broker)))
        yield brokers


def _need_jars() -> None:
    if missing_tools():
        give_up("This test runs Kafka's jars. Install Java 17 and Maven.")


class Processes:
    def __init__(self, folder: Path):
        self.folder = folder
        self.started: list[subprocess.Popen] = []
        self.killed: list[subprocess.Popen] = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            self.kill(process)
        for process in self.started[-4:]:
            print(self.log(process)[-5000:])

    def start(self, module: str, *arguments, **popen) -> subprocess.Popen:
        with (self.folder / f"process-{len(self.started)}.log").open("w") as log:
            command = [sys.executable, "-m", module, *map(str, arguments)]
            popen.setdefault("cwd", Path(__file__).parents[2])
            self.started.append(subprocess.Popen(command, stdout=log, stderr=log, **popen))
        return self.started[-1]

    def log(self, process) -> str:
        return (self.folder / f"process-{self.started.index(process)}.log").read_text()

    def held(self, process) -> set[str]:
        """The tasks that a worker runs now, by its log."""
        last = dict(re.findall(r": (\w+-\d+) (starts|gives up|is released)", self.log(process)))
        return {task for task, word in last.items() if word == "starts"}

    def have_shared(self, workers, options: WorkerOptions) -> bool:
        """Whether each of the workers has some of the tasks, and each task has one worker."""
        tasks = sum(topic.partitions for topic in Topics("").of_worker(options) if topic.name.endswith(".changelog"))
        shares = [self.held(worker) for worker in workers]
        return all(shares) and sum(map(len, shares)) == len(set().union(*shares)) == tasks

    def stop(self, process) -> int:
        self.killed.append(process)
        process.terminate()
        return process.wait(DEADLINE_S)

    async def last_words(self, process) -> str:
        """Of one that is expected to refuse its work."""
        self.killed.append(process)
        assert await asyncio.to_thread(process.wait, DEADLINE_S) == 2, self.log(process)
        assert "Traceback" not in self.log(process)
        return self.log(process).splitlines()[-1]

    def kill(self, process) -> None:
        self.killed.append(process)
        process.kill()
        process.wait()

    async def alive_during(self, waited):
        """Fail at once, and not at the deadline, if a process ends by itself."""
        task = asyncio.ensure_future(waited)
        async with asyncio.timeout(DEADLINE_S):
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                for process in self.started:
                    assert process in self.killed or process.poll() is None, self.log(process)
        return task.result()


def flags(kafka) -> list[str]:
    return ["--broker", kafka.broker, "--prefix", kafka.prefix]


def worker_command(kafka, folder) -> list[str]:
    """For `Processes.start`."""
    return ["streams", "worker", *flags(kafka), "--state-dir", str(folder)]


def run(test):
    return asyncio.run(asyncio.wait_for(test, 2 * DEADLINE_S))


async def until(condition) -> None:
    while not (await answer if asyncio.iscoroutine(answer := condition()) else answer):
        await asyncio.sleep(0.02)


async def read_all(cluster, topic: str) -> list:
    """Every committed record, partition by partition."""
    return [record async for record in cluster.records(topic)]
