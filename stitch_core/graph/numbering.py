"""Identity numbers: how they pass from old groups to new ones, and how they are written as ids."""

import re

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.types import Indices, Integers, Mask


def inherit(groups: Indices, numbers: Integers, has_account: Mask, old_numbers: Integers) -> Integers:
    """By group, the number that it keeps, or 0 if it needs a new one.

    `numbers` and `has_account` are by group: the number of the group's account, if any, and whether it has an account.
    `groups` and `old_numbers` are by node, where 0 means no number to pass on. When an identity splits, its number goes
    to the part with a login, or else to the largest part. A group that inherits several numbers keeps the oldest.
    """
    heirs = (old_numbers != 0) & (numbers[groups] == 0)
    parts, sizes = np.unique(old_numbers[heirs] << 28 | groups[heirs], return_counts=True)
    old, group = parts >> 28, parts & (2**28 - 1)
    order = np.lexsort((group, -sizes, ~has_account[group], old))
    best = order[run_bounds(old[order])[:-1]]
    group, first = np.unique(group[best], return_index=True)
    numbers = numbers.copy()
    numbers[group] = old[best][first]
    return numbers


def identity_id(number: int) -> str:
    return f"i{number:x}"


def identity_number(text: str) -> int:
    """0 for a text that is no identity id."""
    return int(text[1:], 16) if re.fullmatch(r"i[1-9a-f][0-9a-f]{0,14}", text) else 0
