"""The project's own format: one flat JSON object a click."""

from collections.abc import Sequence
from typing import Any

import msgspec

from stitch_core.arrays import Array
from stitch_core.decode.columns import Columns
from stitch_core.decode.json_records import JsonRecords
from stitch_core.decode.results import Reject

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


_RECORDS = JsonRecords(_Click)


def read(records: Sequence[bytes]) -> tuple[Columns, Array, list[Reject]]:
    """The columns, the record index of each of their entries, and the records that gave none."""
    clicks, sources, rejects = _RECORDS.parse(records)
    # Python specialises a spelled-out attribute, which makes these faster than `map` with `attrgetter`.
    columns = Columns(
        event_id=[click.event_id for click in clicks],
        timestamp=[click.timestamp for click in clicks],
        visitor_id=[click.visitor_id for click in clicks],
        user_id=[click.user_id for click in clicks],
        ip=[click.ip for click in clicks],
        user_agent=[click.user_agent for click in clicks],
        lat=[click.lat for click in clicks],
        lon=[click.lon for click in clicks],
        url=[click.url for click in clicks],
        consent=[click.consent for click in clicks],
    )
    return columns, sources, rejects
