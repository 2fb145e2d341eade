"""Times the product and its peers on the same simulated clicks, checks their results, and prints Markdown tables."""

import argparse
import inspect
import os
import platform
import time
from importlib import import_module
from pathlib import Path
from types import ModuleType

from benchmarks.bench import FAST, FULL, FULL_SIZE, Bench
from benchmarks.live import caught_up
from benchmarks.replaying import replayed
from benchmarks.table import HEADER, Row, medians
from streams.cli.threads import limit_threads
from streams.kafka.log_levels import quiet_libraries

BESIDE_PEERS = ("batch", "fresh", "kafka", "inference")
WIDE = ("train", "commands", "recovery", "scripts")
USUAL = ("models", *BESIDE_PEERS, "daily", "nights", "latency", "growth", "stages", *WIDE)
JOBS = (*USUAL, "capacity", "cost", "parts")
GROUPS = {"all": USUAL, "wide": WIDE}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"Of {', '.join(JOBS)}; or wide. Default: all but the last three.")
    add("--clicks", type=int, default=FULL_SIZE, help="The large log's size. Most jobs take a tenth of it.")
    add("--cache", type=Path, default=Path(".bench"), help="Keeps logs, and models until the job models renews them.")
    add("--log", type=Path, help="For batch, fresh, kafka, stages, cost and parts. F1 needs a truth.csv beside it.")
    add("--model", action="append", default=[], help="fast, full, or as for `stitch replay`. Default: the first two.")
    add("--step", default="all", help="For the replay of the job cost. Default: all.")
    add("--runs", type=int, default=3, help="Of a job with a peer, whose figures are the medians. Default: 3.")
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
    modules = {name: import_module(f"benchmarks.jobs.{name}") for name in jobs}  # a missing peer fails now
    with bench.resources:
        for name, job in modules.items():
            started_s = time.monotonic()
            print(f"\n## {name}\n\n{inspect.getdoc(job)}\n", flush=True)
            rows = medians([_anew(job, bench) for _ in range(flags.runs)]) if name in BESIDE_PEERS else job.run(bench)
            for number, row in enumerate(rows):
                print(*[HEADER] * (not number), row, sep="\n", flush=True)
            print(f"\nThe job took {time.monotonic() - started_s:.0f} s.", flush=True)


def _anew(job: ModuleType, bench: Bench) -> list[Row]:
    """Jobs share their timings, but two runs of one job must not."""
    replayed.cache_clear()
    caught_up.cache_clear()
    return list(job.run(bench))


if __name__ == "__main__":
    main()
