"""CPU a click of one worker that catches up on a log, from the input topic to the feed.

The broker's CPU, publishing and start-up are left out: the worker first runs on the log's first days, under another
prefix, to load its compiled code. Without --broker it starts a local Kafka.
"""

import argparse
import asyncio
import itertools
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from deploy.local_broker import local_broker
from stitch_core.model import Model
from stitch_core.settings import Settings
from streams.inputs import raw_by_day
from streams.live.cluster import Cluster
from streams.live.logs import quiet_libraries
from streams.live.options import KafkaOptions, WorkerOptions
from streams.live.pipeline import run_pipeline
from streams.live.publishing import publish
from streams.live.topics import STAGES
from streams.models import load_model

WARM_UP_BATCHES = 4


async def catch_up(broker: str, model: Model, days: Iterator[list[bytes]], folder: Path) -> str:
    async with Cluster.connect(KafkaOptions(broker, f"benchmark-{uuid.uuid4().hex[:8]}")) as cluster:
        options, stop = WorkerOptions(str(folder)), asyncio.Event()
        await cluster.ensure(cluster.topics.of_worker(options))
        records = (await publish(cluster, days)).sent
        async with asyncio.TaskGroup() as group:
            cpu_s, wall_s = time.process_time(), time.monotonic()
            group.create_task(run_pipeline(cluster, model, options, Settings(), stop))
            await cluster.catch_up(STAGES)
            cpu_s, wall_s = time.process_time() - cpu_s, time.monotonic() - wall_s
            stop.set()
        counts = await _counts(cluster)
    fates = {fate: counts[fate] for fate in ("accepted", "duplicate", "rejected")}
    if sum(fates.values()) != records:
        raise SystemExit(f"{records} records were published, but the worker counted {fates}.")
    return f"{records:,} records {fates}: {1e6 * cpu_s / records:.1f} µs of CPU each, {wall_s:.1f} s of wall time"


async def _counts(cluster: Cluster) -> Counter[str]:
    partitions = [partition for stage in STAGES for partition in cluster.partitions(cluster.topics.input(stage))]
    return sum((Counter(task.counts) for task in (await cluster.progress(partitions)).values()), Counter[str]())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, metavar="LOG")
    parser.add_argument("--model", default="default")
    parser.add_argument("--broker", help="host:port. The run leaves topics named benchmark-* there.")
    flags = parser.parse_args()
    quiet_libraries()
    model = load_model(flags.model)
    with (
        tempfile.TemporaryDirectory() as scratch,
        nullcontext(flags.broker) if flags.broker else local_broker(Path(scratch, "kafka")) as broker,
    ):
        first_days = itertools.islice(raw_by_day([flags.log]), WARM_UP_BATCHES)
        asyncio.run(catch_up(broker, model, first_days, Path(scratch)))
        print(asyncio.run(catch_up(broker, model, raw_by_day([flags.log]), Path(scratch))))


if __name__ == "__main__":
    main()
