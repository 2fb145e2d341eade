"""Converts the rows that an earlier release stored to today's dtypes ("layouts").

A layout may gain fields, which are filled with zeros. Any other change is refused, and needs its own migration here.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.types import Array
from stitch_core.browsing.trail import STEP
from stitch_core.clicks.batch import CLICK, Clicks
from stitch_core.errors import StitchError
from stitch_core.features.buckets import BUCKET
from stitch_core.match.shard_tables import PEAK, peak_keys
from stitch_core.messages import LOGIN, SIGHTING, Message, Profiles, Sightings
from stitch_core.state.table import Patch, Table

# Every field of a message that holds structured rows, with today's layout of those.
MESSAGE_LAYOUTS: dict[type, dict[str, np.dtype[Any]]] = {
    Clicks: {"rows": CLICK},
    Sightings: {"visitors": SIGHTING, "logins": LOGIN},
    Profiles: {"buckets": BUCKET, "trails": STEP},
}
# Format 1's match stored these tables. Today they follow from the evidence that the profile partitions send again.
_REBUILT = ("profiles", "embeddings", "scores", "pairs")


def current_message(message: Message) -> Message:
    if not (layouts := MESSAGE_LAYOUTS.get(type(message))):
        return message
    what = f"a stored {type(message).__name__} message"
    fields = {name: _current(getattr(message, name), layout, what) for name, layout in layouts.items()}
    return replace(message, **fields)


def current_patches(patches: Mapping[str, Patch], tables: Mapping[str, Table]) -> dict[str, Patch]:
    """Convert each patch to the layouts of the table with the same name."""
    current = {}
    for name, patch in patches.items():
        what = f"the stored table {name!r}"
        if (table := tables.get(name)) is None:
            if name in _REBUILT:
                continue
            raise _unknown_layout(what)
        if name == "peaks" and patch.rows.dtype.names == ("visitors",):
            patch = _peaks_of_shard_0(patch)
        rows, items = _widened(patch.rows, table.rows.dtype, what), _current(patch.items, table.items.heap.dtype, what)
        current[name] = replace(patch, rows=rows, items=items)
    return current


def _peaks_of_shard_0(patch: Patch) -> Patch:
    """Format 1 had one shard, and stored its peaks by token."""
    rows = np.zeros(len(patch.keys), PEAK)
    rows["token"], rows["visitors"], rows["shards"] = patch.keys, patch.rows["visitors"], 1
    return replace(patch, keys=peak_keys(0, patch.keys), rows=rows, removed=peak_keys(0, patch.removed))


def _current(value: Array | Ragged | None, layout: np.dtype[Any], what: str) -> Any:
    if isinstance(value, Ragged):
        return Ragged(value.bounds, _widened(value.items, layout, what))
    return None if value is None else _widened(value, layout, what)


def _widened(stored: Array, layout: np.dtype[Any], what: str) -> Array:
    """Copy rows into `layout`, which may have more fields. `what` names the data in an error."""
    if stored.dtype == layout:
        return stored
    if not stored.dtype.names or not set(stored.dtype.names) <= set(layout.names or ()):
        raise _unknown_layout(what)
    rows = np.zeros(stored.shape, layout)
    for name in stored.dtype.names:
        if stored.dtype[name].shape != layout[name].shape:
            raise _unknown_layout(what)
        rows[name] = _widened(stored[name], layout[name].base, what)
    return rows


def _unknown_layout(what: str) -> StitchError:
    return StitchError(
        f"{what} has a layout that this release does not know. Run the release that wrote it, or a later one."
    )
