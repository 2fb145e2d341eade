"""Times the product and its peers on the same simulated clicks, checks their results, and prints Markdown tables."""

import argparse
import inspect
import os
import platform
import time
from importlib import import_module
from pathlib import Path

from benchmarks.bench import FAST, FULL, FULL_SIZE, Bench
from benchmarks.table import HEADER
from streams.cli.threads import limit_threads
from streams.kafka.log_levels import quiet_libraries

USUAL = (
    *("batch", "growth", "fresh", "inference", "train", "commands"),
    *("kafka", "latency", "stages", "recovery", "scripts"),
)
JOBS = (*USUAL, "capacity", "models", "cost", "parts")
GROUPS = {"all": USUAL, "wide": ("train", "commands", "recovery", "scripts")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"Of {', '.join(JOBS)}; or wide. Default: all but the last four.")
    add("--clicks", type=int, default=FULL_SIZE, help="The large log's size. Most jobs take a tenth of it.")
    add("--cache", type=Path, default=Path(".bench"), help="Keeps logs, and models until the job models renews them.")
    add("--log", type=Path, help="For batch, fresh, kafka, stages, cost and parts. F1 needs a truth.csv beside it.")
    add("--model", action="append", default=[], help="fast, full, or as for `stitch replay`. Default: the first two.")
    add("--step", default="all", help="For the replay of the job cost. Default: all.")
    add("--broker", help="host:port, where the run leaves its topics. Default: a local Kafka.")
    flags = parser.parse_args()
    jobs = [job for name in flags.jobs or ["all"] for job in GROUPS.get(name, [name])]
    if unknown := [job for job in jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}. Choose from {', '.join((*JOBS, *GROUPS))}.")
    if flags.log and not flags.log.is_file():
        parser.error(f"--log {flags.log} is no file.")

    quiet_libraries()
    limit_threads(1)  # as the peers are, in every process that starts from here
    bench = Bench(flags.clicks, flags.cache.resolve(), flags.step, flags.log, flags.model or [FAST, FULL], flags.broker)
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}.")
    with bench.resources:
        for name in jobs:
            job, started_s = import_module(f"benchmarks.jobs.{name}"), time.monotonic()
            print(f"\n## {name}\n\n{inspect.getdoc(job)}\n", flush=True)
            for number, row in enumerate(job.run(bench)):
                print(*[HEADER] * (not number), row, sep="\n", flush=True)
            print(f"\nThe job took {time.monotonic() - started_s:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
