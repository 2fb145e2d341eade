"""From a click to its merge event, with the large log in the window, through a midnight at which a day leaves it.

The stream is the last quarter of one day and the first half of the next, sent as fast as a far busier site would.
The clock runs from when a visitor's first login is due to be sent until a consumer has its event. There the cause is
known. A guess must also wait for its scores, which are all in when the worker owes nothing.
"""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import chain, cycle, islice
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import live
from benchmarks.bench import FAST, FULL, Bench
from benchmarks.logs import DAYS
from benchmarks.meter import Cost
from benchmarks.table import Row
from streams.client import updates
from streams.kafka.cluster import Cluster
from streams.kafka.options import STAGES, KafkaOptions, WorkerOptions
from streams.kafka.topics import CLICK_PARTITIONS
from streams.kafka.writer import open_producer, send, unkeyed

LINGER_S = 0.02
RATE = 3000  # clicks a second
Login = tuple[str, str]  # a visitor id and a user id


class Heard(NamedTuple):
    """In seconds since the stream began."""

    logins_s: dict[Login, float]  # when the feed first named each
    settled_s: float  # when all clicks had had their full effect


def run(bench: Bench) -> Iterator[Row]:
    log = bench.simulated(bench.clicks * (DAYS + 1) // DAYS, days=DAYS + 1)
    *history, eve, last = islice(live.days_of(log), DAYS + 1)
    cut = len(eve) * 3 // 4
    history, streamed = [*history, eve[:cut]], eve[cut:] + last[: len(last) // 2]
    known = _first_logins(list(chain.from_iterable(history)))
    due_s = {login: at / RATE for login, at in _first_logins(streamed).items() if login not in known}
    for name, model in bench.models.items():
        heard_s, settled_s = _heard_s(bench, model, history, streamed)
        due, heard = np.array([(due_s[login], heard_s[login]) for login in heard_s.keys() & due_s.keys()]).T
        yield Row(f"{name}: clicks a second, for {len(streamed) / RATE:.0f} s", RATE)
        before = (heard - due)[due < (len(eve) - cut) / RATE]
        for part, delays_s in (("before midnight", before), ("in all", heard - due)):
            for rank, target_s in ((50, None), (99, {FAST: 0.5, FULL: 1}.get(name))):
                figure = f"{name}: p{rank} of {len(delays_s):,} logins {part}, s"
                yield Row(figure, float(np.percentile(delays_s, rank)), at_most=target_s)
        yield Row(f"{name}: from the last click until the worker owes nothing, s", settled_s - len(streamed) / RATE)


def _heard_s(bench: Bench, model: str, history: list[list[bytes]], streamed: list[bytes]) -> Heard:
    kafka, records = KafkaOptions(bench.broker, live.new_prefix()), sum(map(len, [*history, streamed]))
    site = live.Site(kafka, records, {"window": f"{DAYS - 1}d"})
    live.add(site.kafka, iter(history))
    with live.warm_process(bench, model) as process:
        return asyncio.run(_stream(site, streamed, process.submit(live.work, site, model, bench.scratch())))


def _first_logins(lines: list[bytes]) -> dict[Login, int]:
    """The first line with each."""
    clicks = reversed(list(enumerate(map(msgspec.json.decode, lines))))
    return {(click["visitor_id"], click["user_id"]): at for at, click in clicks if click.get("user_id")}


async def _stream(site: live.Site, lines: list[bytes], working: Future[Cost]) -> Heard:
    heard_s: dict[Login, float] = {}

    async def listen() -> None:
        async for update in updates(site.kafka):
            for event in update.events:
                for visitor in event.visitor_ids if event.type == "merge" else ():
                    heard_s.setdefault((visitor, event.user_id or ""), time.monotonic())

    async def play() -> tuple[float, float]:
        async with Cluster.connect(site.kafka) as cluster, open_producer(cluster.servers) as producer:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
            await cluster.catch_up(STAGES)
            async with asyncio.TaskGroup() as group:
                listening = group.create_task(listen())
                await asyncio.sleep(2)  # for the listener's snapshot
                start_s, sent, partitions = time.monotonic(), 0, cycle(range(CLICK_PARTITIONS))
                while sent < len(lines):
                    await asyncio.sleep(LINGER_S)
                    due = int((time.monotonic() - start_s) * RATE)
                    await send(producer, [unkeyed(site.topic, next(partitions), lines[sent:due])])
                    sent = due
                await cluster.catch_up(STAGES)
                settled_s = time.monotonic()
                await asyncio.sleep(1)  # for the last events
                listening.cancel()
        return start_s, settled_s

    (start_s, settled_s), _ = await asyncio.gather(play(), asyncio.wrap_future(working))
    return Heard({login: at_s - start_s for login, at_s in heard_s.items()}, settled_s - start_s)
