"""`stitch compile`: run a small simulated site through every stage, so that no later command waits for the compiler."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.simulate import SITES, simulate
from streams import batch


def run() -> None:
    print("Compiling the inner loops, which takes up to two minutes.")
    traffic = simulate(replace(SITES["shop"], accounts=0.8, checkouts=0.1), people=600, days=6, seed=0)
    with TemporaryDirectory(prefix="stitch-") as scratch:
        (lines := Path(scratch, "clicks.jsonl")).write_bytes(traffic.lines())
        traffic.clicks.write_csv(table := Path(scratch, "clicks.csv"))
        batch.train(traffic.clicks, out=Path(scratch, "model.json"), fast=True)
        batch.replay(table, step="all")
        # With a state, the stages are partitioned and stored as a worker's are. Days and visitors expire too.
        batch.replay(lines, state=Path(scratch, "state"), shards=2, match_partitions=2, window="2d", retention="3d")
    print("Done.")
