"""One night of `replay --state` on a full window, against one `--step all` of that window, which stands as the peer.

Both are whole processes, on the large log's clicks spread over 33 days. The night is the second that drops a day.
"""

from collections.abc import Iterator
from itertools import islice

from benchmarks.bench import Bench
from benchmarks.live import days_of
from benchmarks.logs import WINDOW_DAYS
from benchmarks.meter import stitch
from benchmarks.table import Row

DAYS = WINDOW_DAYS + 2


def run(bench: Bench) -> Iterator[Row]:
    days = [bench.log_of(day).path for day in islice(days_of(bench.simulated(bench.clicks, days=DAYS)), DAYS)]
    for name, model in bench.models.items():
        flags = ("--model", model, "--state", bench.scratch() / "state", "--out", bench.scratch())
        stitch("replay", *days[:-1], *flags, "--step", "all")
        night = stitch("replay", days[-1], *flags)
        whole = stitch("replay", *days[-WINDOW_DAYS:], "--model", model, "--step", "all", "--out", bench.scratch())
        yield Row(f"{name}: CPU, s", night.cpu_s, whole.cpu_s, at_most=1)
        yield Row(f"{name}: peak memory, MB", night.peak_mb, whole.peak_mb)
