"""The hashes that stored state is keyed by. They must never change, and 0 is kept to mean absent."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from xxhash import xxh3_64_intdigest

from stitch_core.base.types import Keys


def id_hash(text: str) -> int:
    """The key of a visitor id or login.

    The hash is cryptographic, since a login crafted to collide with another would take over that account's links.
    """
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") or 1


def id_hashes(texts: Sequence[str]) -> Keys:
    return np.fromiter(map(id_hash, texts), np.uint64, len(texts))


def text_hash(text: str) -> int:
    """A fast hash for any other text, such as a URL or a user agent."""
    return xxh3_64_intdigest(text.encode()) or 1


def number_hash(number: int, kind: int) -> int:
    """The hash of a number of up to 64 bits. Equal numbers of different kinds get different hashes."""
    return xxh3_64_intdigest(number.to_bytes(8), kind) or 1


def text_hashes(texts: list[str]) -> Keys:
    """Hash a column in which nearly every value is new, such as event ids.

    Unlike `text_hash`, this may give 0. The hashes only go into a click's fingerprint, where 0 is nothing special.
    """
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))
