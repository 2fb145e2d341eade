"""The canonical fields as columns. Every source produces these, and the normalisers read them."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from stitch_core.settings import CLICK_FIELDS

Column = list[Any]

# Replaces a value, or a byte, that is present but cannot be read. Any text that contains this character is unusable.
UNUSABLE = "\0"
# A source sets this as the visitor id of a keep-alive ping, which keeps the event out of every visit and profile.
HEARTBEAT = "\0heartbeat"
# The same, for an event that was sent under anonymous tracking.
ANONYMOUS = "\0anonymous"
codecs.register_error("unusable", lambda error: (UNUSABLE, error.end))


@dataclass(frozen=True)
class Columns:
    """One entry for each click, as the source wrote it. An absent value is `None`, or `""` except in `visitor_id`.

    Text must be encodable as UTF-8. Only `lat` and `lon` may hold floats: elsewhere a fraction comes as its digits,
    since a float would round an id.
    """

    event_id: Column
    timestamp: Column
    visitor_id: Column
    user_id: Column
    ip: Column
    user_agent: Column
    lat: Column
    lon: Column
    url: Column
    consent: Column

    def take(self, rows: Sequence[int]) -> "Columns":
        return Columns(*([column[row] for row in rows] for column in vars(self).values()))

    @staticmethod
    def concat(parts: Sequence["Columns"]) -> "Columns":
        return Columns(*(list(chain.from_iterable(getattr(part, name) for part in parts)) for name in CLICK_FIELDS))


def as_text(record: bytes) -> str:
    """Decode UTF-8. A bad byte becomes `UNUSABLE`, so only the field that holds it is lost."""
    return record.decode("utf-8", "unusable")


def texts(column: Column, *also_allowed: type) -> list[str]:
    """A column as text. `None` becomes "", the `also_allowed` types are formatted, and other types are `UNUSABLE`."""
    if set(map(type, column)) <= {str}:
        return column
    readable = {str, *also_allowed}
    return ["" if value is None else f"{value}" if type(value) in readable else UNUSABLE for value in column]
