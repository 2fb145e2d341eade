"""From a click to its merge event, at half the rate at which the worker catches up, and at a busy site's.

Both take the large log's first two days. The end of the second is the stream, which so has no midnight.
The clock runs from when a visitor's first login is due to be sent until a consumer has its event. There the cause is
known, and it passes every stage in the same chunks as a pair.
"""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import cycle, groupby, islice

import msgspec
import numpy as np

from benchmarks import live
from benchmarks.bench import FAST, Bench
from benchmarks.meter import Cost
from benchmarks.table import Row
from streams.client import updates
from streams.kafka.cluster import Cluster
from streams.kafka.options import STAGES, KafkaOptions, WorkerOptions
from streams.kafka.topics import CLICK_PARTITIONS
from streams.kafka.writer import open_producer, send, unkeyed

LINGER_S = 0.02
USUAL_RATE = 1000  # clicks a second
Login = tuple[str, str]  # a visitor id and a user id


def run(bench: Bench) -> Iterator[Row]:
    days = groupby(
        live.lines_of(bench.simulated(bench.clicks)), lambda line: msgspec.json.decode(line)["timestamp"][:10]
    )
    first, second = (list(day) for _, day in islice(days, 2))
    log = bench.log_of(lines := first + second)
    for name, model in bench.models.items():
        half_load = len(lines) / live.caught_up(bench, log, model)[1].wall_s / 2
        for rate, streamed in (
            (half_load, len(second) * 9 // 10),
            (USUAL_RATE, min(10 * USUAL_RATE, len(second) // 2)),
        ):
            delays_s = _delays_s(bench, model, lines, len(lines) - streamed, rate)
            yield Row(f"{name}: clicks a second, for {streamed / rate:.0f} s", rate)
            for rank, target_s in ((50, 0.5), (99, 2)):
                figure = f"{name}: p{rank} of {len(delays_s):,} logins, s"
                yield Row(figure, float(np.percentile(delays_s, rank)), at_most={FAST: target_s}.get(name))


def _delays_s(bench: Bench, model: str, lines: list[bytes], history: int, rate: float) -> list[float]:
    site = live.Site(KafkaOptions(bench.broker, live.new_prefix()), len(lines))
    live.add(site.kafka, iter([lines[:history]]))
    with live.warm_process(bench, model) as process:
        working = process.submit(live.work, site, model, bench.scratch())
        heard_s = asyncio.run(_stream(site, lines[history:], rate, working))
    due_s = {visitor: (at - history) / rate for visitor, at in _first_logins(lines).items() if at >= history}
    return [heard_s[visitor] - due_s[visitor] for visitor in heard_s.keys() & due_s.keys()]


def _first_logins(lines: list[bytes]) -> dict[Login, int]:
    """The first line with each."""
    clicks = reversed(list(enumerate(map(msgspec.json.decode, lines))))
    return {(click["visitor_id"], click["user_id"]): at for at, click in clicks if click.get("user_id")}


async def _stream(site: live.Site, lines: list[bytes], rate: float, working: Future[Cost]) -> dict[Login, float]:
    """When the feed first named each login, in seconds since the stream began."""
    heard_s: dict[Login, float] = {}

    async def listen() -> None:
        async for update in updates(site.kafka):
            for event in update.events:
                for visitor in event.visitor_ids if event.type == "merge" else ():
                    heard_s.setdefault((visitor, event.user_id or ""), time.monotonic())

    async def play() -> float:
        async with Cluster.connect(site.kafka) as cluster, open_producer(cluster.servers) as producer:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
            await cluster.catch_up(STAGES)
            async with asyncio.TaskGroup() as group:
                listening = group.create_task(listen())
                await asyncio.sleep(2)  # for the listener's snapshot
                start_s, sent, partitions = time.monotonic(), 0, cycle(range(CLICK_PARTITIONS))
                while sent < len(lines):
                    await asyncio.sleep(LINGER_S)
                    due = int((time.monotonic() - start_s) * rate)
                    await send(producer, [unkeyed(site.topic, next(partitions), lines[sent:due])])
                    sent = due
                await cluster.catch_up(STAGES)
                await asyncio.sleep(1)  # for the last events
                listening.cancel()
        return start_s

    start_s, _ = await asyncio.gather(play(), asyncio.wrap_future(working))
    return {login: at_s - start_s for login, at_s in heard_s.items()}
