"""`stitch train` on the large log, as a whole process. It renews the models that the other jobs use."""

from collections.abc import Iterator

from benchmarks.bench import FAST, FULL, Bench, train
from benchmarks.table import Row, whole_cost


def run(bench: Bench) -> Iterator[Row]:
    for name in (FAST, FULL):
        if name in bench.chosen_models:
            yield from whole_cost(f"{name}, {bench.clicks:,} clicks", train(bench.simulated(bench.clicks), name))
