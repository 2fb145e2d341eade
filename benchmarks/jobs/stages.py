"""Each stage's share of the CPU, with a worker for each, all catching up together on Kafka.

The speed-ups are estimates by Amdahl's law. Graph is serial, and so is match for a model with one shard. They ignore
the broker.
"""

from collections.abc import Iterator
from concurrent.futures import as_completed
from contextlib import ExitStack

from benchmarks import live
from benchmarks.bench import Bench
from benchmarks.table import Row
from streams.kafka.options import STAGES
from streams.models.files import read_model


def run(bench: Bench) -> Iterator[Row]:
    for name, model in bench.models.items():
        site = live.published(bench, bench.medium).anew()
        with ExitStack() as stack:
            processes = {stage: stack.enter_context(live.warm_process(bench, model)) for stage in STAGES}
            runs = {processes[stage].submit(live.work, site, model, bench.scratch(), stage): stage for stage in STAGES}
            click_us = {runs[done]: site.click_us(done.result()) for done in as_completed(runs)}
        yield Row(f"{name}: CPU a click in all four, µs", total_us := sum(click_us.values()))
        for stage in STAGES:
            target = 10 if stage == "graph" else None
            yield Row(f"{name}: {stage}, %", 100 * click_us[stage] / total_us, at_most=target)
        serial = (click_us["graph"] + click_us["match"] * (read_model(model).shard_count == 1)) / total_us
        for workers in (16, 64):
            yield Row(f"{name}: estimated speed-up with {workers} workers", 1 / (serial + (1 - serial) / workers))
