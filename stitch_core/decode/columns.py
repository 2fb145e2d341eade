"""The canonical fields as columns: what every source gives, and every normaliser takes."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from stitch_core.settings import CLICK_FIELDS

Column = list[Any]

# Stands for a value that is there but cannot be read. Any text that holds it is unusable.
UNUSABLE = "\0"
# As a visitor id, it keeps an event out of every visit and profile.
HEARTBEAT = "\0heartbeat"
# The same, for an event whose visitor is not to be followed.
ANONYMOUS = "\0anonymous"
codecs.register_error("unusable", lambda error: (UNUSABLE, error.end))


@dataclass(frozen=True)
class Columns:
    """One entry a click, as the source spelled it. An absent value is `None`, or `""` except as a visitor id.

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
    """A byte that is not UTF-8 costs the field that holds it."""
    return record.decode("utf-8", "unusable")


def texts(column: Column, *spelled: type) -> list[str]:
    """A column as text. Values of the `spelled` types are written out, and those of any other are `UNUSABLE`."""
    if set(map(type, column)) <= {str}:
        return column
    readable = {str, *spelled}
    return ["" if value is None else f"{value}" if type(value) in readable else UNUSABLE for value in column]
