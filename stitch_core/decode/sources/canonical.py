"""The project's own format: one flat JSON object a click."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stitch_core.base.types import Indices, TimesUs
from stitch_core.decode.columns import Columns
from stitch_core.decode.json_members import MemberReader
from stitch_core.decode.json_records import JsonRecords
from stitch_core.decode.records import Records
from stitch_core.decode.results import Reject
from stitch_core.decode.source import Fields, Source
from stitch_core.decode.utf8 import UNUSABLE
from stitch_core.settings import CLICK_FIELDS

# Marks a click that `publish` made from another source, so that a worker's --format and --map leave it alone.
CONVERTED = "stitch_converted"
SOURCE = Source(names=("canonical",), signatures=("visitor_id timestamp",), paths={})

_SCALARS = (str, int, float, bool)
# Any JSON value, but with numbers read straight into floats.
_Coordinate = float | str | bool | list[Any] | dict[str, Any] | None


class _Click(msgspec.Struct, gc=False):
    event_id: Any = None
    timestamp: Any = None
    visitor_id: Any = None
    user_id: Any = None
    ip: Any = None
    user_agent: Any = None
    lat: _Coordinate = None
    lon: _Coordinate = None
    url: Any = None
    consent: Any = None


_RECORDS: JsonRecords[_Click] = JsonRecords(_Click)
_MEMBERS = MemberReader(_Click.__annotations__, required=("timestamp", "visitor_id"))

Part = tuple[Fields, Indices]  # the fields of some records, and the indices of these records


def read(records: Records, indices: Indices) -> tuple[list[Part], list[Reject], list[int]]:
    """A fast path for the JSON objects at `indices` that have `timestamp` and `visitor_id` under exactly these names.

    Returns their fields, the rejects for records that cannot be parsed, and the indices of the other objects, which
    need the general parser.
    """
    members = _MEMBERS.read(records.take(indices))
    parts = [(Fields(members.columns, ()), indices[members.found])] if len(members.found) else []
    others, unsure = indices[members.lacking].tolist(), indices[members.unsure]
    if not len(unsure):
        return parts, [], others
    clicks, parsed, faults = _RECORDS.parse(records.take(unsure).tolist())
    is_canonical = np.array(
        [click.visitor_id is not None and click.timestamp not in (None, "") for click in clicks], bool
    )
    if is_canonical.any():
        parts.append((_fields(list(compress(clicks, is_canonical))), unsure[parsed[is_canonical]]))
    rejects = [Reject(int(unsure[fault.index]), fault.reason) for fault in faults]
    return parts, rejects, others + unsure[parsed[~is_canonical]].tolist()


def _fields(clicks: list[_Click]) -> Fields:
    return Fields({name: list(map(attrgetter(name), clicks)) for name in CLICK_FIELDS}, ())


def write(columns: Columns, times_us: TimesUs) -> Iterator[bytes]:
    """Records that decode to the same clicks as these columns, whatever source they were mapped from."""
    stamps = np.datetime_as_string(times_us.astype("datetime64[us]"), timezone="UTC").tolist()
    for values in zip(*vars(replace(columns, timestamp=stamps)).values(), strict=True):
        click = {
            name: value if type(value) in _SCALARS else UNUSABLE
            for name, value in zip(CLICK_FIELDS, values, strict=True)
            if value is not None
        }
        yield msgspec.json.encode(click | {CONVERTED: True})
