"""Other commands, each as a whole process, once compiled code is cached. The first two are medians of five runs."""

import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.meter import stitch
from benchmarks.table import Row, whole_cost


def run(bench: Bench) -> Iterator[Row]:
    folder, logs = bench.scratch(), bench.small_and_medium
    tiny = bench.log_of(bench.warm_up.path.read_bytes().splitlines()[:200]).path
    yield Row("`stitch --help`: wall time, s", _median_s("--help"), at_most=0.3)
    yield Row("A replay of 200 clicks: wall time, s", _median_s("replay", tiny, "--out", folder / "replay"), at_most=2)
    for words, out in (("features", "features.svg"), ("backtest --fast", "backtest")):
        stitch(*words.split(), next(iter(logs.values())).path, "--out", folder / out)  # compiles, if nothing has yet
        for size, log in logs.items():
            yield from whole_cost(f"`{words}`, {size}", stitch(*words.split(), log.path, "--out", folder / out))


def _median_s(*words: object) -> float:
    return statistics.median(stitch(*words).wall_s for _ in range(5))
