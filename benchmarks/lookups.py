"""How long a worker takes to answer lookups while it stitches a steady stream of simulated clicks.

The worker first catches up on all but the end of the traffic, which then arrives at --rate. A second worker runs no
stages. For each, a client asks for one visitor after another, 5 ms apart, on one connection. Without --broker it starts
a local Kafka.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from deploy.local_broker import free_port, local_broker
from stitch_core.simulate import SITES, simulate
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import STAGES, KafkaOptions, WorkerOptions
from streams.kafka.writer import open_producer, send, unkeyed

SENDS_A_SECOND = 10


def ask(port: int, visitor_ids: list[str], seconds: float) -> str:
    rng, took_ms, end_s = random.Random(0), [], time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.monotonic() < end_s:
            path, start_s = "/v1/visitor?" + urlencode({"id": rng.choice(visitor_ids)}), time.perf_counter()
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            took_ms.append(1000 * (time.perf_counter() - start_s))
            if response.status != 200:
                raise SystemExit(f"A lookup gave status {response.status}.")
            time.sleep(0.005)
    median, high = np.percentile(took_ms, [50, 99])
    return f"{len(took_ms):,} lookups: median {median:.1f} ms, p99 {high:.1f} ms, longest {max(took_ms):.0f} ms"


async def ask_each(when: str, ports: dict[str, int], visitor_ids: list[str], seconds: float) -> None:
    answers = await asyncio.gather(*(asyncio.to_thread(ask, port, visitor_ids, seconds) for port in ports.values()))
    for stages, answer in zip(ports, answers, strict=True):
        print(f"{when}, a worker with {'no' if stages else 'all'} stages: {answer}")


async def measure(kafka: KafkaOptions, ports: dict[str, int], flags: argparse.Namespace) -> None:
    lines = b"".join(simulate(SITES["shop"], flags.people, 14, seed=0).chunks()).splitlines()
    history, stream = lines[: -flags.rate * flags.seconds], lines[-flags.rate * flags.seconds :]
    async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
        await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
        await send(producer, [unkeyed(cluster.topics.clicks.name, 0, history)])
        await cluster.catch_up(STAGES)
        await asyncio.sleep(5)  # for the worker's copy of the graph
        named = {record.key.decode() async for record in cluster.records(cluster.topics.identities.name)}
        print(f"{len({json.loads(line).get('visitor_id') for line in history}):,} visitors.")
        await ask_each("Idle", ports, sorted(named), 5)
        asking = asyncio.create_task(
            ask_each(f"At {flags.rate:,} clicks a second", ports, sorted(named), flags.seconds)
        )
        size, start_s = flags.rate // SENDS_A_SECOND, time.monotonic()
        for start in range(0, len(stream), size):
            await asyncio.sleep(start_s + start / flags.rate - time.monotonic())
            await send(producer, [unkeyed(cluster.topics.clicks.name, 0, stream[start : start + size])])
        await asking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--rate", type=int, default=1000, help="Clicks a second.")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--broker", help="host:port. The run leaves topics named benchmark-* there.")
    flags = parser.parse_args()
    quiet_libraries()
    sys.setswitchinterval(0.0002)  # or the clients would also time this process's producer
    with (
        tempfile.TemporaryDirectory() as scratch,
        nullcontext(flags.broker) if flags.broker else local_broker(Path(scratch, "kafka")) as broker,
        ExitStack() as workers,
    ):
        kafka, ports = KafkaOptions(broker, f"benchmark-{uuid.uuid4().hex[:8]}"), {"": free_port(), "none": free_port()}
        for stages, port in ports.items():
            settings = {"model": "default", "broker": broker, "prefix": kafka.prefix, "http": f"127.0.0.1:{port}"}
            command = [sys.executable, "-m", "streams", "worker", *(f"--{name}={to}" for name, to in settings.items())]
            worker = workers.enter_context(subprocess.Popen([*command, f"--stages={stages}", "--state-dir", scratch]))
            workers.callback(worker.terminate)
        asyncio.run(measure(kafka, ports, flags))


if __name__ == "__main__":
    main()
