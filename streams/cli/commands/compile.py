"""`stitch compile`: run a small simulated site through every stage, so that no later command waits for the compiler."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from streams.jobs import train
from streams.jobs.nights import replay_on
from streams.jobs.options import ForgetOptions, NightOptions, ReplayOptions, TrainOptions
from streams.jobs.replay import replay
from streams.models.files import DEFAULT, read_model


def run() -> None:
    print("Compiling the inner loops, which takes a minute or two.")
    traffic = simulate(replace(SITES["shop"], accounts=0.8, checkouts=0.1), people=600, days=6, seed=0)
    with TemporaryDirectory(prefix="stitch-") as name:
        scratch = Path(name)
        (lines := scratch / "clicks.jsonl").write_bytes(traffic.lines())
        shared_login = pl.col("user_id").fill_null("one login that strangers share")
        traffic.clicks.with_columns(shared_login).write_csv(table := scratch / "clicks.csv")
        traffic.clicks.write_parquet(columns := scratch / "clicks.parquet")
        train.run(TrainOptions(), Settings(), ForgetOptions(), [columns], scratch / "model.json", _unsaid)
        replay([table], scratch / "whole", DEFAULT, None, Settings())
        # With a state, the stages are partitioned and stored as a worker's are. Days and visitors expire too.
        night, model = (
            NightOptions(state=str(scratch / "state"), match_partitions=2),
            read_model(DEFAULT).with_shards(2),
        )
        short = {"window": "2d", "retention": "3d"}
        replay_on(night, [lines], scratch / "night", model, ReplayOptions().step_s, short, "", _unsaid)
    print("Done.")


def _unsaid(_: str) -> None:
    """What the jobs say is of the simulated site, and would only confuse."""
