"""Addresses as text. All are public and outside the ranges of large CDNs and relays, which would be no evidence."""

import numpy as np
import polars as pl

from stitch_core.base.types import Integers, Keys
from stitch_core.simulate.dice import Dice

HOSTS_A_BLOCK = 254
PUBLIC_FIRST_OCTETS = np.r_[24, 31, 37, 46, 59:64, 66:69, 73:88, 89:92, 93, 94, 97, 98, 174:180, 206:214, 217:223]
PUBLIC_FIRST_GROUPS = np.array([0x2401, 0x2601, 0x2603, 0x2607, 0x2804, 0x2A00, 0x2A01])
GROUP_BITS = 16
GROUP_VALUES = 2**GROUP_BITS


def ipv4_texts(block: Integers, host: Integers, dice: Dice, *, masked: bool) -> pl.Series:
    """The address of each host in its block. A block with more hosts than a /24 holds spills into further ones.

    With `masked`, the last octet is 0.
    """
    network = dice.hash("/24", block, host // HOSTS_A_BLOCK)
    first = PUBLIC_FIRST_OCTETS[dice.below(len(PUBLIC_FIRST_OCTETS), "octet", network)]
    second, third = np.divmod(dice.below(256 * 256, "middle", network), 256)
    last = 1 + (host + dice.below(HOSTS_A_BLOCK, "first host", network)) % HOSTS_A_BLOCK
    return _joined([pl.Series(octet) for octet in (first, second, third, last * (not masked))], ".")


def ipv6_texts(block: Integers, host: Integers, low_half: Keys, dice: Dice, *, masked: bool) -> pl.Series:
    """The address of each host: `block` picks the /48, and `host` the /64. With `masked`, only the /48 is written."""
    first = PUBLIC_FIRST_GROUPS[dice.below(len(PUBLIC_FIRST_GROUPS), "group", block)]
    network = [first, *np.divmod(dice.below(GROUP_VALUES**2, "/48", block), GROUP_VALUES)]
    rest = [host % GROUP_VALUES, *((low_half >> np.uint64(GROUP_BITS * i)) % GROUP_VALUES for i in range(4))]
    digits = pl.Series([f"{value:x}" for value in range(GROUP_VALUES)])
    texts = _joined([digits.gather(group) for group in (network if masked else network + rest)], ":")
    return texts + "::" if masked else texts


def hashed_texts(addresses: pl.Series, dice: Dice) -> pl.Series:
    """An opaque id for each address. Equal addresses get equal ids, and an id does not reveal the network."""
    return dice.ids("address", addresses.rank("dense").to_numpy())


def _joined(parts: list[pl.Series], separator: str) -> pl.Series:
    return pl.select(pl.concat_str([pl.lit(part) for part in parts], separator=separator)).to_series()
