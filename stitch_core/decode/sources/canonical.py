"""The project's own format: one flat JSON object a click."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from stitch_core.base.types import Indices, TimesUs
from stitch_core.decode.columns import UNUSABLE, Columns
from stitch_core.decode.json_records import JsonRecords
from stitch_core.decode.results import Reject
from stitch_core.decode.source import Fields, Source
from stitch_core.settings import CLICK_FIELDS

# Marks a click that `publish` made from another source, so that a worker's --format and --map leave it alone.
CONVERTED = "stitch_converted"
SOURCE = Source(names=("canonical",), signatures=("visitor_id timestamp",), paths={})

_SCALARS = (str, int, float, bool)
# Any JSON value, but with numbers read straight into floats.
_Coordinate = float | str | bool | list[Any] | dict[str, Any] | None


class _Click(msgspec.Struct, gc=False):
    event_id: Any = ""
    timestamp: Any = ""
    visitor_id: Any = None
    user_id: Any = ""
    ip: Any = ""
    user_agent: Any = ""
    lat: _Coordinate = None
    lon: _Coordinate = None
    url: Any = ""
    consent: Any = ""


_RECORDS: JsonRecords[_Click] = JsonRecords(_Click)


def read(records: Sequence[bytes], indices: Sequence[int]) -> tuple[Fields, Indices, list[Reject], list[int]]:
    """A fast path for the JSON objects at `indices` that have `timestamp` and `visitor_id` under exactly these names.

    Returns their fields, their indices, the rejects for records that cannot be parsed, and the indices of the other
    objects, which need the general parser.
    """
    takes_all = len(indices) == len(records)
    clicks, parsed, faults = _RECORDS.parse(records if takes_all else [records[index] for index in indices])
    parsed = parsed if takes_all else np.array(indices, np.int64)[parsed]
    rejects = [Reject(indices[fault.index], fault.reason) for fault in faults]
    is_canonical = [click.visitor_id is not None and click.timestamp != "" for click in clicks]
    if all(is_canonical):
        return _fields(clicks), parsed, rejects, []
    mask = np.array(is_canonical)
    return _fields(list(compress(clicks, is_canonical))), parsed[mask], rejects, parsed[~mask].tolist()


def _fields(clicks: list[_Click]) -> Fields:
    # Python specialises a spelled-out attribute, which makes these faster than `map` with `attrgetter`.
    columns = {
        "event_id": [click.event_id for click in clicks],
        "timestamp": [click.timestamp for click in clicks],
        "visitor_id": [click.visitor_id for click in clicks],
        "user_id": [click.user_id for click in clicks],
        "ip": [click.ip for click in clicks],
        "user_agent": [click.user_agent for click in clicks],
        "lat": [click.lat for click in clicks],
        "lon": [click.lon for click in clicks],
        "url": [click.url for click in clicks],
        "consent": [click.consent for click in clicks],
    }
    return Fields(columns, ())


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
