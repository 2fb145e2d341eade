"""Ten times the clicks and visitors, with `replay --step all`. The peer is ourselves, on the smaller log."""

from collections.abc import Iterator

from benchmarks.bench import FAST, Bench
from benchmarks.replaying import replayed
from benchmarks.table import Row


def run(bench: Bench) -> Iterator[Row]:
    for name, model in bench.models.items():
        small, large = (replayed(bench, bench.simulated(bench.clicks // part), model, "all") for part in (10, 1))
        sizes = f"{large.clicks:,} and {small.clicks:,} clicks"
        yield Row(f"{name}: CPU, s, on {sizes}", large.cost.cpu_s, small.cost.cpu_s, {FAST: 12}.get(name))
        yield Row(f"{name}: peak memory on the larger, MB", large.cost.peak_mb, at_most={FAST: 2000}.get(name))
        yield Row(f"{name}: peak memory on the smaller, MB", small.cost.peak_mb)
        yield Row(f"{name}: F1", large.score.f1, small.score.f1)
