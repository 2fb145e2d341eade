"""Ourselves alone, on one log: in a replay and catching up on Kafka, start-up and the broker aside."""

import asyncio
from collections.abc import Iterator

from benchmarks import live
from benchmarks.bench import Bench
from benchmarks.replaying import replayed
from benchmarks.table import Row


def run(bench: Bench) -> Iterator[Row]:
    log = bench.medium
    for name, model in bench.models.items():
        replay, place = replayed(bench, log, model, bench.step), f"{name}, `replay --step {bench.step}`"
        yield Row(f"{place}: CPU a click, µs, on {replay.clicks:,} clicks", replay.click_us)
        yield Row(f"{place}: peak memory, MB", replay.cost.peak_mb)
        yield Row(f"{place}: F1", replay.score.f1)
        site, cost = live.caught_up(bench, log, model)
        yield Row(f"{name}, Kafka: CPU a click, µs", site.click_us(cost))
        yield Row(f"{name}, Kafka: peak memory, MB", cost.peak_mb)
        yield Row(f"{name}, Kafka: F1", log.score(asyncio.run(live.identities(site))).f1)
