"""What decoding gives: clicks, and an account of what it set aside."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from stitch_core.arrays import Array
from stitch_core.clicks import Clicks


class Reason(StrEnum):
    """Why a record is rejected. Users match on these phrases, and they never hold a record's data."""

    EMPTY = "empty record"
    TOO_LARGE = "record too large"
    TOO_DEEP = "record nested too deeply"
    NOT_JSON = "not valid JSON"
    NOT_OBJECT = "not a JSON object"
    NO_TIME = "no timestamp"
    BAD_TIME = "unusable timestamp"
    NO_ID = "no visitor_id or user_id"


class Note(IntEnum):
    """Why one field of a click is ignored."""

    NONE = 0
    UNUSABLE = 1
    PLACEHOLDER = 2
    NOT_PUBLIC = 3
    REMOVED = 4
    MASKED = 5
    OUT_OF_RANGE = 6
    INCOMPLETE = 7
    GEOIP_DEFAULT = 8
    SERVER_LIBRARY = 9

    @property
    def phrase(self) -> str:
        return self.name.lower().replace("_", " ").replace("geoip", "GeoIP")


@dataclass(frozen=True, slots=True)
class Reject:
    index: int
    reason: str


@dataclass(frozen=True)
class Decoded:
    clicks: Clicks
    sources: Array  # for each click, the index of its record; ascending
    rejects: list[Reject]  # by ascending index
    ignored: Counter[str]  # accepted clicks, by what was ignored in them and why
