"""The readers, lookups and floods. Each has a script with its own input and report."""

import sys
from collections.abc import Iterable

from benchmarks.bench import Bench
from benchmarks.meter import command
from benchmarks.table import Row


def run(bench: Bench) -> Iterable[Row]:
    for script, flags in {"readers": [], "lookups": ["--broker", bench.broker], "extremes": []}.items():
        _, report = command(sys.executable, "-m", f"benchmarks.{script}", *flags)
        print(f"```\n$ python -m benchmarks.{script}\n{report}```", flush=True)
    return ()
