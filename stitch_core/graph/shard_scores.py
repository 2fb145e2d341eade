"""Two visitors who both travel can be a pair in several shards. The highest score then counts.

A row holds the predicates that count and the shard that sent them, and its items hold what other shards sent. So the
order in which the shards are heard changes nothing.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, joined
from stitch_core.base.types import Predicates, Slots
from stitch_core.model.rules import PREDICATES
from stitch_core.state.table import Table

SHARD_SCORE = np.dtype([("predicates", "u2", len(PREDICATES)), ("shard", "u2")])


def best_of_shards(table: Table, column: str, slots: Slots, shard: int, predicates: Predicates) -> Predicates:
    """Take one shard's predicates for distinct rows. Returns those that now count, to be put in `column`."""
    rows, others = table.rows.take(slots), table.items.get(slots)
    table.rows["shard"][slots] = shard
    contested = np.flatnonzero((others.sizes > 0) | ((rows["shard"] != shard) & rows[column].any(axis=1)))
    if not len(contested):
        return predicates
    old, new, others = (
        np.empty(len(contested), SHARD_SCORE),
        np.empty(len(contested), SHARD_SCORE),
        others.take(contested),
    )
    old["predicates"], old["shard"] = rows[column][contested], rows["shard"][contested]
    new["predicates"], new["shard"] = predicates[contested], shard
    scores, owners = joined([new, old, others.items]), np.append(np.tile(np.arange(len(new)), 2), others.owners)
    scores["predicates"][len(new) :][scores["shard"][len(new) :] == shard] = 0
    order = np.lexsort((scores["shard"], *~scores["predicates"].T[::-1], owners))  # by Score first, the highest first
    ranked = Ragged(bounds_of(others.sizes + 2), scores.take(order))
    best, is_kept = ranked.items.take(ranked.bounds[:-1]), ranked.items["predicates"].max(axis=1) > 0
    is_kept[ranked.bounds[:-1]] = False
    table.items.set(slots[contested], ranked.where(is_kept))
    table.rows["shard"][slots[contested]], predicates = best["shard"], predicates.copy()
    predicates[contested] = best["predicates"]
    return predicates
