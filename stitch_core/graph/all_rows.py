"""Every visitor's row, as a replay writes it at its end."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stitch_core.base.types import Integers, Keys
from stitch_core.graph.counters import Counters
from stitch_core.graph.numbering import identity_id
from stitch_core.graph.people import ROWS_A_READ, People

_TEXTS = ("visitor_id", "identity_id", "basis", "user_id", "inferred_user_id")
_SCHEMA = pl.Schema({**dict.fromkeys(_TEXTS, pl.String), "confidence": pl.Float64, "key": pl.UInt64})


class AllRows(NamedTuple):
    """A visitor that was always alone has no identity number in the graph. Here each gets one, after all the others."""

    frame: pl.DataFrame  # in order of visitor id
    alone: Keys  # those visitors, in the same order
    numbers: Integers  # and their numbers, which ascend


def all_rows(people: People, counters: Counters) -> AllRows:
    """Only a part of the rows is ever held as Python objects. The stage must hold no slots."""
    parts, visitors = [pl.DataFrame(schema=_SCHEMA)], people.visitors
    for slots in visitors.in_parts(ROWS_A_READ):
        columns = people.columns(slots, visitors.rows["identity"][slots])
        parts.append(pl.DataFrame({**columns, "key": visitors.keys[slots]}, schema=_SCHEMA))
        people.accounts.release()
    frame = pl.concat(parts).sort("visitor_id")
    del parts
    alone = frame["identity_id"].is_null().arg_true()
    numbers = counters.next_identities(len(alone))
    ids = [
        pl.Series(map(identity_id, part.tolist()), dtype=pl.String)
        for part in np.array_split(numbers, len(numbers) // ROWS_A_READ + 1)
    ]
    numbered = frame.with_columns(frame["identity_id"].scatter(alone, pl.concat(ids)))
    return AllRows(numbered.drop("key"), frame["key"].gather(alone).to_numpy(), numbers)
