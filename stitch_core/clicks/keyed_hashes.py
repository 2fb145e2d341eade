"""Keyed hashes. There are few addresses, so whoever has a plain hash of one can try them all."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from stitch_core.base.types import Array
from stitch_core.clicks.batch import Clicks


def keyed(values: Array, key: bytes) -> Array:
    """A keyed hash of each 64-bit value. 0 stays 0, which means absent."""
    different, numbers = np.unique(values, return_inverse=True)
    fresh, digests = blake2b(key=key, digest_size=8).copy, []
    for value in different.astype("<u8").view("V8").tolist():
        state = fresh()
        state.update(value)
        digests.append(state.digest())
    hashes: Array = np.frombuffer(b"".join(digests), "<u8") * (different != 0)
    return hashes[numbers]


def sealed(clicks: Clicks, key: bytes) -> Clicks:
    """The clicks as they may be stored. The fingerprint would give the address to one who knows the other fields."""
    rows = clicks.rows.copy()
    for column in ("ip", "network", "fingerprint"):
        rows[column] = keyed(rows[column], key)
    return replace(clicks, rows=rows)
