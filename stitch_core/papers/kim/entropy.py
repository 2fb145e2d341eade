"""Uniqueness and reliability of a signal, by normalised entropy (Kim et al. 2017, section 3.1)."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Array


class SignalEntropy(NamedTuple):
    name: str
    coverage: float  # the share of clicks that have it
    values: int
    uniqueness: float | None  # 1 where each value belongs to one account; None where no click has the signal
    reliability: float | None  # 1 where each account keeps to one value


def signals_of(clicks: Array) -> list[SignalEntropy]:
    """For clicks that all have an account."""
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


def _frequent_pairs(visitors: Array, positions: Array) -> Array:
    """By click, one value for its cookie's two most used positions, in either order. 0 where it has none."""
    clicks = pl.DataFrame({"visitor": visitors, "position": positions})
    ranked = clicks.filter(pl.col("position") != 0).group_by("visitor", "position").len()
    top = pl.col("position").sort_by("len", "position", descending=True).head(2)
    pairs = ranked.group_by("visitor").agg(pair=top.bitwise_xor())
    return clicks.join(pairs, on="visitor", how="left", maintain_order="left")["pair"].fill_null(0).to_numpy()


def _signal(name: str, accounts: Array, values: Array) -> SignalEntropy:
    if not (present := values != 0).any():
        return SignalEntropy(name, 0.0, 0, None, None)
    accounts, values = (np.unique(column[present], return_inverse=True)[1] for column in (accounts, values))
    coverage, count = float(present.mean()), int(values.max()) + 1
    return SignalEntropy(name, coverage, count, _certainty(values, accounts), _certainty(accounts, values))


def _certainty(given: Array, outcomes: Array) -> float:
    """1 less the entropy of the outcomes, as a share of the most that it could be, averaged over what is given."""
    cells, counts = np.unique(given << 32 | outcomes, return_counts=True)
    shares = counts / np.bincount(given)[cells >> 32]
    entropy = -(shares * np.log(shares)).sum() / (given.max() + 1)
    return float(max(1 - entropy / np.log(max(outcomes.max() + 1, 2)), 0))
