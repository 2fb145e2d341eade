"""Converts the rows that an earlier release stored to today's dtypes ("layouts").

A layout may gain fields, which are filled with zeros. Any other change is refused, and needs its own migration:
here for a message, and in `table_upgrades` for a table.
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
from stitch_core.messages import LOGIN, SIGHTING, Message, Profiles, Sightings
from stitch_core.state.table import Patch, Table

# Every field of a message that holds structured rows, with today's layout of those.
MESSAGE_LAYOUTS: dict[type, dict[str, np.dtype[Any]]] = {
    Clicks: {"rows": CLICK},
    Sightings: {"visitors": SIGHTING, "logins": LOGIN},
    Profiles: {"buckets": BUCKET, "trails": STEP},
}


def current_message(message: Message) -> Message:
    if not (layouts := MESSAGE_LAYOUTS.get(type(message))):
        return message
    what = f"a stored {type(message).__name__} message"
    fields = {name: _current(getattr(message, name), layout, what) for name, layout in layouts.items()}
    return replace(message, **fields)


def current_patches(patches: Mapping[str, Patch], tables: Mapping[str, Table]) -> dict[str, Patch]:
    """Convert each patch to the layouts of the table with the same name."""
    if unknown := patches.keys() - tables.keys():
        raise unknown_table(min(unknown))
    return {name: current_patch(name, patch, tables[name].layout) for name, patch in patches.items()}


def current_patch(name: str, patch: Patch, layout: Patch) -> Patch:
    """Convert a patch of the table with this name to the dtypes of `layout`. A table may also gain texts or lists."""
    what, texts, items = f"the stored table {name!r}", patch.texts, patch.items
    if (texts is not None and layout.texts is None) or (items is not None and layout.items is None):
        raise unknown_table(name)
    if texts is None and layout.texts is not None:
        texts = np.full(len(patch.keys), None, object)
    if layout.items is not None:
        empty = Ragged(np.zeros(len(patch.keys) + 1, np.int64), layout.items.items)
        items = empty if items is None else _current(items, layout.items.items.dtype, what)
    return replace(patch, rows=_widened(patch.rows, layout.rows.dtype, what), texts=texts, items=items)


def unknown_table(name: str) -> StitchError:
    return _unknown_layout(f"the stored table {name!r}")


def _current(value: Array | Ragged | None, layout: np.dtype[Any], what: str) -> Any:
    if isinstance(value, Ragged):
        return Ragged(value.bounds, _widened(value.items, layout, what))
    return None if value is None else _widened(value, layout, what)


def _widened(stored: Array, layout: np.dtype[Any], what: str) -> Array:
    """Copy rows into `layout`, which may have more fields. `what` names the data in an error."""
    if stored.dtype == layout:
        return stored
    if stored.dtype.names is None or not set(stored.dtype.names) <= set(layout.names or ()):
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
