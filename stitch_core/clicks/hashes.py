"""The hashes that stored state is keyed by. They must never change, and 0 is kept to mean absent."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from xxhash import xxh3_64_intdigest

from stitch_core.base.types import Array


def id_hash(text: str) -> int:
    """For visitor ids and logins: cryptographic, since a login made to collide would take over an account's links."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") or 1


def id_hashes(texts: Sequence[str]) -> Array:
    return np.fromiter(map(id_hash, texts), np.uint64, len(texts))


def text_hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) or 1


def number_hash(number: int, kind: int) -> int:
    """For a number of up to 64 bits. Equal numbers of different kinds get different hashes."""
    return xxh3_64_intdigest(number.to_bytes(8), kind) or 1


def text_hashes(texts: list[str]) -> Array:
    """For a column in which nearly every value is new. It feeds only the fingerprint, where 0 is nothing special."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))
