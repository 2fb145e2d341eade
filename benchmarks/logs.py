"""The logs that are timed, and the score of a result on one."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy  # noqa: F401  # If polars comes first it loads numpy lazily, which fails when two threads do so at once.
import polars as pl

from stitch_core.evaluate.accuracy import accuracy
from stitch_core.simulate import SITES, simulate

SEED, DAYS = 7129, 14
WINDOW_DAYS = 31  # a window of 30d holds 30 whole days and the present one
_CLICKS_A_PERSON = 38.5  # in DAYS


@dataclass(frozen=True)
class Score:
    f1: float = math.nan
    precision: float = math.nan


@dataclass(frozen=True)
class Log:
    path: Path

    def score(self, identity_of: dict[str, str]) -> Score:
        """Against the truth.csv beside the log, if there is one. A visitor that is not named stands alone.

        The truth says who logged in, so that the same pairs count for whoever made the identities.
        """
        if not (path := self.path.with_name("truth.csv")).exists():
            return Score()
        truth = pl.read_csv(path, infer_schema=False)
        identity = pl.col("visitor_id").replace_strict(identity_of, default=None, return_dtype=pl.String)
        rows = truth.select(
            "visitor_id",
            identity_id=pl.coalesce(pl.format("of {}", identity), pl.format("only {}", "visitor_id")),
            basis=pl.when(logged_in="1").then(pl.lit("login")).otherwise(pl.lit("inferred")),
        )
        found = accuracy(rows, truth)
        return Score(found.f1, found.precision)


def read_identities(path: Path) -> dict[str, str]:
    return dict(pl.read_csv(path, columns=["visitor_id", "identity_id"], infer_schema=False).iter_rows())


def write_simulated(path: Path, clicks: int, seed: int, days: int = DAYS) -> None:
    """What `stitch simulate --site shop` writes, with about this many clicks, and not compressed."""
    traffic = simulate(SITES["shop"], max(round(clicks / (_CLICKS_A_PERSON * days / DAYS)), 1), days, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    traffic.truth.write_csv(path.with_name("truth.csv"))
    with (partial := path.with_suffix(".partial")).open("wb") as file:
        file.writelines(traffic.chunks())
    partial.replace(path)
