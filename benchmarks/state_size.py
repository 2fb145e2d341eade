"""The memory and disk of one worker that runs every stage, once it has caught up on a window of simulated clicks.

It starts a local Kafka. Memory is the process's peak, so it includes the backfill's chunks and all that numba loads.
Run it twice: a worker that must compile first takes more.
"""

import argparse
import asyncio
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from deploy.local_broker import free_port, local_broker
from stitch_core.simulate import SITES, simulate
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import STAGES, KafkaOptions, WorkerOptions
from streams.site.publishing import publish
from streams.worker.monitor import POLL_INTERVAL_S


async def fill(kafka: KafkaOptions, lines: list[bytes]) -> None:
    async with Cluster.connect(kafka) as cluster:
        await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
        await publish(cluster, iter([lines]))
        await cluster.catch_up(STAGES)
    await asyncio.sleep(3 * POLL_INTERVAL_S)


def table_mb(port: int) -> dict[str, int]:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        metrics = connection.getresponse().read().decode()
    sizes = Counter[str]()
    for stage, size in re.findall(r'stitch_state_bytes\{.*stage="(\w+)"\} (\S+)', metrics):
        sizes[stage] += int(float(size))
    return {stage: round(sizes[stage] / 1e6) for stage in ("profile", "match", "graph")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--model", default="default")
    flags = parser.parse_args()
    quiet_libraries()
    with tempfile.TemporaryDirectory() as scratch, local_broker(Path(scratch, "kafka")) as broker:
        port, state = free_port(), Path(scratch, "state")
        settings = {"model": flags.model, "broker": broker, "http": f"127.0.0.1:{port}", "state-dir": state}
        command = [sys.executable, "-m", "streams", "worker", *(f"--{name}={to}" for name, to in settings.items())]
        # It starts before the clicks exist, since a child's peak begins at its parent's.
        with subprocess.Popen(command) as worker:
            try:
                lines = b"".join(simulate(SITES["shop"], flags.people, 30, seed=0).chunks()).splitlines()
                asyncio.run(fill(KafkaOptions(broker), lines))
                tables = table_mb(port)
            finally:
                worker.terminate()
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6  # as Linux counts
        disk_mb = sum(path.stat().st_size for path in state.rglob("*") if path.is_file()) / 1e6
    visitors = {msgspec.json.decode(line).get("visitor_id") for line in lines}
    print(f"{len(lines):,} clicks of {len(visitors):,} visitors.")
    print(f"MB: tables {tables}, memory {peak_mb:.0f}, state folder {disk_mb:.0f}")


if __name__ == "__main__":
    main()
