"""Day buckets: for each thing that a visitor showed on a day, the half hours in which it did."""

from typing import Any

import numpy as np

from stitch_core.base.compiling import compiled
from stitch_core.base.units import LAST_DAY

# An entry is 4 bits of kind, 44 of value and 16 of day. A visitor's entries ascend.
BUCKET = np.dtype([("entry", "i8"), ("half_hours", "i8")])


# Compiled functions take rows of BUCKET and CLICK as `Array`, since numpy's types do not know records' attributes.
VALUE_MASK = 2**44 - 1


VERSION_BITS = 12  # the low bits of an agent's value


HALF_HOURS_A_DAY = 48


@compiled
def kind_of(entry: int) -> int:
    return (entry >> 60) + 8


@compiled
def value_of(entry: int) -> int:
    return entry >> 16 & VALUE_MASK


@compiled
def day_in(entry: Any) -> Any:
    return entry & LAST_DAY
