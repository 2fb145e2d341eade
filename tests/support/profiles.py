"""Messages for a profile stage alone, and a look at what it stores."""

from collections import Counter

import numpy as np

from stitch_core.base.units import DAY_US
from stitch_core.clicks.hashes import id_hashes
from stitch_core.messages import Erasure
from stitch_core.window.clock import census
from tests.support.clicks import FIRST_DAY, TODAY, decoded
from tests.support.disks import everything


def arriving(records):
    clicks = decoded(records)
    return [census(clicks, TODAY), clicks]


def erasure(visitors=(), users=(), day=0):
    until_us = (FIRST_DAY + day + 1) * DAY_US - 1
    return Erasure(id_hashes(list(visitors)), np.full(len(visitors), until_us), id_hashes(list(users)), until_us)


def rows_held(host):
    """How many rows each table has, but for the clock, the marks of erasures and other bookkeeping."""
    skipped = ("clock", "open day", "sharding", "forgotten", "sweep")
    tables = {name: table for name, table in host.stage.tables.items() if not any(part in name for part in skipped)}
    return +Counter({name: np.count_nonzero(everything(table).keys) for name, table in tables.items()})
