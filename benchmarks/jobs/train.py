"""`stitch train`, as a whole process."""

from collections.abc import Iterator

from benchmarks.bench import FAST, FULL, Bench, train
from benchmarks.table import Row, whole_cost


def run(bench: Bench) -> Iterator[Row]:
    logs = bench.small_and_medium
    train(next(iter(logs.values())), FULL)  # compiles, if nothing has yet
    for name in (FAST, FULL):
        for size, log in logs.items():
            yield from whole_cost(f"{name}, {size}", train(log, name))
