"""From a click to its merge event, at half the rate at which the worker catches up.

The worker first catches up on a quarter of the log. The clock runs from when a visitor's first login is due to be
sent until a consumer has its event: there the cause is known, and it passes every stage in the same chunks as a pair.
"""

import asyncio
import time
from collections.abc import Iterator

import msgspec
import numpy as np

from benchmarks import live
from benchmarks.bench import FAST, Bench
from benchmarks.table import Row
from streams.client import updates
from streams.live.cluster import Cluster
from streams.live.options import STAGES, KafkaOptions, WorkerOptions
from streams.live.topics import CLICK_PARTITIONS
from streams.live.writer import open_producer, send, unkeyed

SENDS_A_SECOND = 50


def run(bench: Bench) -> Iterator[Row]:
    lines = live.lines_of(bench.medium)
    history = len(lines) // 4
    logins = _first_logins(lines)
    for name, model in bench.models.items():
        rate = len(lines) / live.caught_up(bench, bench.medium, model)[1].wall_s / 2
        site = live.Site(KafkaOptions(bench.broker, live.new_prefix()), len(lines))
        live.add(site.kafka, iter([lines[:history]]))
        with live.warm_process(bench, model) as process:
            working = process.submit(live.work, site, model, bench.scratch())
            heard_s = asyncio.run(_stream(site, lines[history:], rate))
            working.result()
        due_s = {visitor: (at - history) / rate for visitor, at in logins.items() if at >= history}
        delays_s = [heard_s[visitor] - due_s[visitor] for visitor in heard_s.keys() & due_s.keys()]
        yield Row(f"{name}: clicks a second, for {(len(lines) - history) / rate:.0f} s", rate)
        for rank, target_s in ((50, 0.5), (99, 2)):
            figure = f"{name}: p{rank} of {len(delays_s):,} logins, s"
            yield Row(figure, float(np.percentile(delays_s, rank)), at_most={FAST: target_s}.get(name))


def _first_logins(lines: list[bytes]) -> dict[tuple[str, str], int]:
    """By visitor and login, the first line with both."""
    clicks = reversed(list(enumerate(map(msgspec.json.decode, lines))))
    return {(click["visitor_id"], click["user_id"]): at for at, click in clicks if click.get("user_id")}


async def _stream(site: live.Site, lines: list[bytes], rate: float) -> dict[tuple[str, str], float]:
    """By visitor and login, when the feed first named the two, in seconds since the stream began."""
    heard_s: dict[tuple[str, str], float] = {}

    async def listen() -> None:
        async for update in updates(site.kafka):
            for event in update.events:
                for visitor in event.visitor_ids if event.type == "merge" else ():
                    heard_s.setdefault((visitor, event.user_id or ""), time.monotonic())

    async with Cluster.connect(site.kafka) as cluster, open_producer(cluster.servers) as producer:
        await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
        await cluster.catch_up(STAGES)
        async with asyncio.TaskGroup() as group:
            listening = group.create_task(listen())
            await asyncio.sleep(2)  # for the listener's snapshot
            size, start_s = int(rate / SENDS_A_SECOND) + 1, time.monotonic()
            for turn, start in enumerate(range(0, len(lines), size)):
                await asyncio.sleep(start_s + (start + size) / rate - time.monotonic())
                await send(producer, [unkeyed(site.topic, turn % CLICK_PARTITIONS, lines[start : start + size])])
            await cluster.catch_up(STAGES)
            await asyncio.sleep(1)  # for the last events
            listening.cancel()
    return {login: at_s - start_s for login, at_s in heard_s.items()}
