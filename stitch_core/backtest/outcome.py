"""What production would publish, with every login shown, and its score where the owners are known."""

from dataclasses import astuple

import numpy as np
import polars as pl

from stitch_core.arrays import Array
from stitch_core.backtest.findings import Outcome, Truth
from stitch_core.backtest.roster import Roster
from stitch_core.truth import Accuracy, accuracy

_SIZES = {"1": 1, "2": 2, "3": 3, "4": 4, "5 to 9": 5, "10 to 19": 10, "20 or more": 20}


def outcome(roster: Roster, groupings: list[Array]) -> Outcome:
    """`groupings` has each fold's groups."""
    counts = np.mean([_counts(roster, groups) for groups in groupings], axis=0)
    pairs, given, *sizes = np.ceil(counts).astype(int).tolist()
    largest = max(int(np.bincount(groups).max()) for groups in groupings)
    return Outcome(sum(sizes), pairs, given, largest, dict(zip(_SIZES, sizes, strict=True)))


def _counts(roster: Roster, groups: Array) -> list[int]:
    sizes = np.bincount(groups)
    logins = np.bincount(groups[roster.accounts != 0], minlength=len(sizes))
    return [
        (sizes * (sizes - 1) - logins * (logins - 1)).sum() // 2,
        (sizes - logins)[logins > 0].sum(),
        *np.histogram(sizes, [*_SIZES.values(), np.inf])[0],
    ]


def against_truth(roster: Roster, groupings: list[Array], owners: pl.DataFrame) -> Truth:
    """The folds' counts are pooled."""
    rows = pl.DataFrame({"visitor_id": roster.ids.tolist(), "basis": np.where(roster.accounts != 0, "login", "")})
    folds = [astuple(accuracy(rows.with_columns(identity_id=groups), owners)) for groups in groupings]
    found = Accuracy(*map(sum, zip(*folds, strict=True)))
    return Truth(
        precision=round(found.precision, 4) if found.claimed else None,
        recall=round(found.recall, 4),
        f1=round(found.f1, 4),
        wrong_account=round(found.wrong_accounts / found.given_accounts, 4) if found.given_accounts else None,
    )
