"""The logs that are timed, and the score of a result on one."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from stitch_core.simulate import SITES, simulate
from stitch_core.truth import accuracy

SEED, DAYS = 7129, 14
_CLICKS_A_PERSON = 38.5


@dataclass(frozen=True)
class Log:
    path: Path

    def f1(self, identities: pl.DataFrame) -> float:
        """Against the truth.csv beside the log, else NaN. A visitor without an `identity_id` stands alone.

        The truth says who logged in, so that the same pairs count for whoever made the identities.
        """
        if not (path := self.path.with_name("truth.csv")).exists():
            return float("nan")
        truth = pl.read_csv(path, infer_schema=False)
        rows = truth.join(identities, on="visitor_id", how="left").select(
            "visitor_id",
            identity_id=pl.coalesce(pl.format("of {}", "identity_id"), pl.format("only {}", "visitor_id")),
            basis=pl.when(logged_in="1").then(pl.lit("login")).otherwise(pl.lit("inferred")),
        )
        return accuracy(rows, truth).f1


def write_simulated(path: Path, clicks: int, seed: int) -> None:
    """What `stitch simulate --site shop` writes, with about this many clicks, and not compressed."""
    traffic = simulate(SITES["shop"], max(round(clicks / _CLICKS_A_PERSON), 1), DAYS, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    traffic.truth.write_csv(path.with_name("truth.csv"))
    with (partial := path.with_suffix(".partial")).open("wb") as file:
        file.writelines(traffic.chunks())
    partial.replace(path)
