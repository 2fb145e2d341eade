"""Runs our worker on Kafka, and reads back what it made."""

import asyncio
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path

import msgspec

from benchmarks.bench import Bench
from benchmarks.logs import Log
from benchmarks.meter import Cost, Meter, new_process
from benchmarks.table import check_equal
from streams.api.options import Address, HttpOptions
from streams.client import updates, visit_changes
from streams.inputs.raw import raw_by_day
from streams.kafka.cluster import Cluster
from streams.kafka.log_levels import quiet_libraries
from streams.kafka.options import STAGES, KafkaOptions, WorkerOptions
from streams.models.files import load_model
from streams.site.publishing import publish
from streams.site.record import SettingTexts
from streams.worker.main import run_pipeline


@dataclass(frozen=True)
class Site:
    """One prefix on the broker."""

    kafka: KafkaOptions
    records: int  # that its input has, or will have
    settings: SettingTexts = field(default_factory=dict)

    def anew(self) -> "Site":
        """The same input, with nothing made of it yet."""
        return replace(self, kafka=KafkaOptions(self.kafka.broker, new_prefix(), self.topic))

    @property
    def topic(self) -> str:
        return self.kafka.input_topic or f"{self.kafka.prefix}.clicks"

    def click_us(self, cost: Cost) -> float:
        return 1e6 * cost.cpu_s / self.records


def new_prefix() -> str:
    return f"benchmark-{uuid.uuid4().hex[:8]}"


def lines_of(log: Log) -> Iterator[bytes]:
    """In the order that `stitch publish` gives them."""
    return chain.from_iterable(raw_by_day([log.path]))


def days_of(log: Log) -> Iterator[list[bytes]]:
    return (list(day) for _, day in groupby(lines_of(log), lambda line: msgspec.json.decode(line)["timestamp"][:10]))


def add(kafka: KafkaOptions, days: Iterator[list[bytes]]) -> int:
    async def run() -> int:
        async with Cluster.connect(kafka) as cluster:
            return (await publish(cluster, days)).sent

    return asyncio.run(run())


@cache
def published(bench: Bench, log: Log) -> Site:
    kafka = KafkaOptions(bench.broker, new_prefix())
    return Site(kafka, add(kafka, raw_by_day([log.path])))


@contextmanager
def warm_process(bench: Bench, model: str) -> Iterator[ProcessPoolExecutor]:
    """One that has loaded the compiled code, under another prefix."""
    with new_process() as process:
        process.submit(work, published(bench, bench.warm_up).anew(), model, bench.scratch()).result()
        yield process


@cache
def caught_up(bench: Bench, log: Log, model: str) -> tuple[Site, Cost]:
    """One worker with the default settings, from a full input topic to the feed. The broker's CPU is left out."""
    site = published(bench, log).anew()
    with warm_process(bench, model) as process:
        return site, process.submit(work, site, model, bench.scratch()).result()


def work(site: Site, model: str, state: Path, stage: str = "") -> Cost:
    """Be a worker until all the site's records have reached the feed. A worker for one stage answers no lookups."""
    quiet_libraries()
    options = WorkerOptions(str(state), stages=(stage,), lookups=False) if stage else WorkerOptions(str(state))
    return asyncio.run(_work(site, model, options))


async def _work(site: Site, model: str, options: WorkerOptions) -> Cost:
    loaded, stop, http = load_model(model), asyncio.Event(), HttpOptions(Address("127.0.0.1", 0))
    async with Cluster.connect(site.kafka) as cluster:
        await cluster.ensure(cluster.topics.of_worker(options))
        async with asyncio.TaskGroup() as group:
            meter = Meter()
            group.create_task(run_pipeline(cluster, loaded, options, site.settings, stop, http))
            # The topic's ends cannot say when all records are there, as they count the markers of transactions too.
            while (counted := await _counted(cluster)) < site.records:
                await asyncio.sleep(0.1)
            await cluster.catch_up(STAGES)
            cost = meter.read()
            stop.set()
    check_equal("The records published and counted", site.records, counted)
    return cost


async def _counted(cluster: Cluster) -> int:
    tasks = await cluster.progress([*cluster.inputs("decode"), *cluster.inputs("profile")])
    return sum(task.counts.get(fate, 0) for task in tasks.values() for fate in ("accepted", "duplicate", "rejected"))


async def identities(site: Site) -> dict[str, str]:
    rows = {visitor: row async for update in updates(site.kafka, to_end=True) for visitor, row in update.rows.items()}
    return {visitor: row.identity_id for visitor, row in rows.items() if row}


async def visits(site: Site) -> int:
    stands = {visit_id: visit is not None async for visit_id, visit in visit_changes(site.kafka, {})}
    return sum(stands.values())
