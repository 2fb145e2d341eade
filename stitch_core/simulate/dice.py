"""Random draws on whole columns."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import polars as pl

from stitch_core.base.types import Counts, Floats, Indices, Integers, Keys, Mask


class Dice:
    """The simulator's source of randomness, with two kinds of draw.

    *Fresh* draws (`rng`, `chance`, `pick`, `skewed`) differ on every call. *Keyed* draws (`hash`, `unit`, `below`,
    `ids`) depend only on the seed, the name of a trait and the keys. So `unit("vpn user", device)` gives a device the
    same value in all its visits, and a lasting trait needs no table.

    Where one column of keys mixes two kinds of id, callers write one kind as `-1 - id` to keep them apart.
    """

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._salt = int(self.rng.integers(2**63))

    def chance(self, share: float | Floats, size: int) -> Mask:
        """`size` flags, each true with the probability `share`."""
        return self.rng.random(size) < share

    def pick(self, weights: Sequence[float] | Floats, size: int) -> Indices:
        """`size` indices into `weights`, each as likely as its weight."""
        return by_weight(self.rng.random(size), weights)

    def skewed(self, sigma: float, size: int) -> Floats:
        """Log-normal factors with a mean of 1."""
        return self.rng.lognormal(-(sigma**2) / 2, sigma, size)

    def hash(self, trait: str, *keys: Integers | Mask) -> Keys:
        """A keyed 64-bit value for each row of the key columns."""
        value = np.full(len(keys[0]), self._salt ^ crc32(trait.encode()), np.uint64)
        for key in keys:
            value = (value ^ key.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            value = (value ^ (value >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            value ^= value >> np.uint64(29)
        return value

    def unit(self, trait: str, *keys: Integers) -> Floats:
        """A keyed draw from [0, 1)."""
        return (self.hash(trait, *keys) >> np.uint64(11)) / 2.0**53

    def below(self, limit: int | Integers | Floats, trait: str, *keys: Integers) -> Indices:
        """A keyed whole number from 0 to `limit` - 1."""
        return (self.unit(trait, *keys) * limit).astype(np.int64)

    def ids(self, trait: str, *keys: Integers) -> pl.Series:
        """Keyed ids of 16 hexadecimal digits."""
        digits = self.hash(trait, *keys).astype(">u8").tobytes().hex().encode()
        return pl.Series(np.frombuffer(digits, "S16"), dtype=pl.Binary).cast(pl.String)


def by_weight(units: Floats, weights: Sequence[float] | Floats) -> Indices:
    """Turn draws from [0, 1) into indices that are as frequent as their weights."""
    totals = np.cumsum(weights)
    return np.asarray(np.searchsorted(totals, units * totals[-1], side="right"))


def zipf_weights(size: int, skew: float) -> Floats:
    return np.arange(1.0, size + 1) ** -skew


def zipf(units: Floats, size: int, skew: float = 1.0) -> Indices:
    """Turn draws from [0, 1) into ranks below `size`, by Zipf's law: 0 is the most frequent."""
    return by_weight(units, zipf_weights(size, skew))


def fill_groups(sizes: Counts, members: int) -> Indices:
    """The group of each member, when groups of these sizes fill up in turn."""
    return np.searchsorted(np.cumsum(sizes), np.arange(members), side="right")
