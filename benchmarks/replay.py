"""CPU a click for `stitch replay`, start-up aside: `python benchmarks/replay.py LOG [--model M] [--step 1d]`."""

import argparse
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.settings import Settings, duration_s
from stitch_core.simulate import SITES, simulate
from streams.commands.replay import replay
from streams.commands.simulate import write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--step", default="1d")
    flags = parser.parse_args()
    step_s = None if flags.step == "all" else duration_s(flags.step)

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # Another log loads the compiled code: a second run on the same one would find its values already decoded.
        write(simulate(SITES["shop"], people=200, days=7, seed=0), folder)
        replay([folder / "clicks.jsonl.gz"], folder, flags.model, step_s, Settings())
        started = time.process_time()
        summary = replay([flags.log], folder, flags.model, step_s, Settings())
        cost_us = (time.process_time() - started) / summary.read * 1e6
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{summary.read:,} clicks: {cost_us:.1f} µs of CPU a click, peak memory {peak_mb:,.0f} MB")


if __name__ == "__main__":
    main()
