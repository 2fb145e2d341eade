"""Random draws on whole columns."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import polars as pl

from stitch_core.base.types import Array


class Dice:
    """Fresh draws come from `rng`. Keyed draws give equal keys equal values, so a lasting trait needs no table."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._salt = int(self.rng.integers(2**63))

    def chance(self, share: float | Array, size: int) -> Array:
        return self.rng.random(size) < share

    def pick(self, weights: Sequence[float] | Array, size: int) -> Array:
        return by_weight(self.rng.random(size), weights)

    def skewed(self, sigma: float, size: int) -> Array:
        """Log-normal factors with a mean of 1."""
        return self.rng.lognormal(-(sigma**2) / 2, sigma, size)

    def hash(self, trait: str, *keys: Array) -> Array:
        value = np.full(len(keys[0]), self._salt ^ crc32(trait.encode()), np.uint64)
        for key in keys:
            value = (value ^ key.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            value = (value ^ (value >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            value ^= value >> np.uint64(29)
        return value

    def unit(self, trait: str, *keys: Array) -> Array:
        """A keyed draw from [0, 1)."""
        return (self.hash(trait, *keys) >> np.uint64(11)) / 2.0**53

    def below(self, limit: int | Array, trait: str, *keys: Array) -> Array:
        """A keyed whole number from 0 to `limit` - 1."""
        return (self.unit(trait, *keys) * limit).astype(np.int64)

    def ids(self, trait: str, *keys: Array) -> pl.Series:
        """Keyed ids of 16 hexadecimal digits."""
        digits = self.hash(trait, *keys).astype(">u8").tobytes().hex().encode()
        return pl.Series(np.frombuffer(digits, "S16"), dtype=pl.Binary).cast(pl.String)


def by_weight(units: Array, weights: Sequence[float] | Array) -> Array:
    """Turn draws from [0, 1) into indices that are as frequent as their weights."""
    totals = np.cumsum(weights)
    return np.asarray(np.searchsorted(totals, units * totals[-1], side="right"))


def zipf_weights(size: int, skew: float) -> Array:
    return np.arange(1.0, size + 1) ** -skew


def zipf(units: Array, size: int, skew: float = 1.0) -> Array:
    return by_weight(units, zipf_weights(size, skew))


def run_starts(*columns: Array) -> Array:
    """For each row, the index of the first row of its run of equal values."""
    starts = np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


def fill_groups(sizes: Array, members: int) -> Array:
    """The group of each member, when groups of these sizes fill up in turn."""
    return np.searchsorted(np.cumsum(sizes), np.arange(members), side="right")
