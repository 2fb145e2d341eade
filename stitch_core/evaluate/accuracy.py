"""Scores identities against known owners, over the pairs that logins do not decide."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Accuracy:
    """Counts of the pairs in which at least one side never logged in.

    `claimed` pairs share an identity, `true` pairs share an owner, and `right` pairs share both.
    """

    right: int
    claimed: int
    true: int
    given_accounts: int  # visitors that never logged in, and are in an identity with an account
    wrong_accounts: int  # how many of those were given another person's account

    @property
    def precision(self) -> float:
        return self.right / self.claimed if self.claimed else 1.0

    @property
    def recall(self) -> float:
        return self.right / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.claimed + self.true) if self.claimed + self.true else 1.0


def accuracy(rows: pl.DataFrame, truth: pl.DataFrame) -> Accuracy:
    """Score the visitors' published `rows` against `truth`, which has `visitor_id` and `person_id`.

    Visitors that are not in both are left out.
    """
    known = rows.join(truth.select("visitor_id", "person_id"), on="visitor_id")

    def undecided_pairs(*alike: str) -> int:
        sets = known.group_by(alike).agg(every=pl.len(), decided=(pl.col("basis") == "login").sum())
        every, decided = pl.col("every").cast(pl.Int64), pl.col("decided").cast(pl.Int64)
        return int(sets.select((every * (every - 1) - decided * (decided - 1)).sum()).item()) // 2

    logged_in = pl.col("basis") == "login"
    holders = known.filter(logged_in)
    guests = known.filter(~logged_in).join(holders, on="identity_id", how="semi")
    return Accuracy(
        right=undecided_pairs("identity_id", "person_id"),
        claimed=undecided_pairs("identity_id"),
        true=undecided_pairs("person_id"),
        given_accounts=len(guests),
        wrong_accounts=len(guests.join(holders, on=["identity_id", "person_id"], how="anti")),
    )
