"""Workers as real processes, and waiting on them with a deadline."""

import asyncio
import subprocess
import sys
from pathlib import Path

from streams.live.reader import Reader

DEADLINE_S = 300  # with a cold cache, numba compiles for minutes on a busy machine
EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": "100",
    "delete.retention.ms": "1",
    "min.cleanable.dirty.ratio": "0.0001",
}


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
            print(self.log(process))

    def start(self, module: str, *arguments) -> subprocess.Popen:
        with (self.folder / f"process-{len(self.started)}.log").open("w") as log:
            command = [sys.executable, "-m", module, *map(str, arguments)]
            self.started.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=Path(__file__).parents[2]))
        return self.started[-1]

    def log(self, process) -> str:
        return (self.folder / f"process-{self.started.index(process)}.log").read_text()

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


def run(test):
    return asyncio.run(asyncio.wait_for(test, 2 * DEADLINE_S))


async def until(condition) -> None:
    while not (await answer if asyncio.iscoroutine(answer := condition()) else answer):
        await asyncio.sleep(0.02)


async def read_all(cluster, topic: str) -> list:
    """Every committed record, partition by partition."""
    records = []
    for partition, end in (await cluster.ends(cluster.partitions(topic))).items():
        async with Reader.open(cluster.servers, partition, may_skip=True) as reader:
            while reader.position < end:
                records += await reader.read()
    return records
