"""Uniqueness and reliability of a signal, by normalised entropy (Kim et al. 2017, section 3.1)."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Indices, Integers, Keys, Rows


class SignalEntropy(NamedTuple):
    name: str
    coverage: float  # the share of clicks that have it
    values: int  # how many distinct values it has
    uniqueness: float | None  # 1 where each value belongs to one account; None where no click has the signal
    reliability: float | None  # 1 where each account keeps to one value


def signals_of(clicks: Rows) -> list[SignalEntropy]:
    """The uniqueness and reliability of each signal, over CLICK rows that all have an account."""
    placed = (clicks["lat"] != 0) | (clicks["lon"] != 0)
    positions = mix_columns(clicks["lat"].astype(np.int64), clicks["lon"].astype(np.int64)) * placed
    columns = {
        "cookie": clicks["visitor"],
        "IP": clicks["ip"],
        "agent": clicks["agent"],
        "position": positions,
        "frequent-position pair": _frequent_pairs(clicks["visitor"], positions),
    }
    return [_signal(name, clicks["account"], values) for name, values in columns.items()]


def _frequent_pairs(visitors: Keys, positions: Keys) -> Keys:
    """By click, one value for its cookie's two most used positions, in either order. 0 if it has no position."""
    clicks = pl.DataFrame({"visitor": visitors, "position": positions})
    ranked = clicks.filter(pl.col("position") != 0).group_by("visitor", "position").len()
    top = pl.col("position").sort_by("len", "position", descending=True).head(2)
    pairs = ranked.group_by("visitor").agg(pair=top.bitwise_xor())
    return clicks.join(pairs, on="visitor", how="left", maintain_order="left")["pair"].fill_null(0).to_numpy()


def _signal(name: str, accounts: Keys, values: Integers) -> SignalEntropy:
    if not (present := values != 0).any():
        return SignalEntropy(name, 0.0, 0, None, None)
    account_numbers, value_numbers = (
        np.unique(column[present], return_inverse=True)[1] for column in (accounts, values)
    )
    coverage, count = float(present.mean()), int(value_numbers.max()) + 1
    uniqueness, reliability = _certainty(value_numbers, account_numbers), _certainty(account_numbers, value_numbers)
    return SignalEntropy(name, coverage, count, uniqueness, reliability)


def _certainty(given: Indices, outcomes: Indices) -> float:
    """How well `given` predicts `outcomes`, from 0 to 1. Both are numbered from 0.

    It is 1 less the entropy of the outcomes, averaged over the given values and divided by the most that it could be.
    """
    cells, counts = np.unique(given << 32 | outcomes, return_counts=True)
    shares = counts / np.bincount(given)[cells >> 32]
    entropy = -(shares * np.log(shares)).sum() / (given.max() + 1)
    return float(max(1 - entropy / np.log(max(outcomes.max() + 1, 2)), 0))
