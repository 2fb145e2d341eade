"""Which identity number each new group gets."""

import re

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.types import Array


def inherit(groups: Array, numbers: Array, has_account: Array, old_numbers: Array) -> Array:
    """By group, the number that it keeps, or 0 if it needs a new one.

    `numbers` and `has_account` are by group, and a number there is an account's own. `groups` and `old_numbers` are
    by node, where 0 is no number to pass on. An old number goes to the part with a login, else the largest, and a
    group that is left several keeps the oldest.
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
