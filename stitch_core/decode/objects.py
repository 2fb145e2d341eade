"""JSON records of any source, as tables of the events that have the same fields."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import msgspec

from stitch_core.decode.json_records import DOCUMENTS
from stitch_core.decode.record_table import RecordTable
from stitch_core.decode.results import Reject, RejectReason
from stitch_core.decode.source import ENVELOPE

Event = dict[str, Any]
# Where an API's answer or an export lists its events, if it is no event itself.
_LISTS = ("results", "events", "clicks", "records", "rows", "data")
_WRAPPING = frozenset({"batch", *_LISTS})
# Every event of a batch reads its envelope's values, so a long one would cost its length that many times.
_LONGEST_SHARED_TEXT = 1024
_AS_WRITTEN = msgspec.json.Decoder(float_hook=msgspec.Raw)


def object_tables(
    records: Sequence[bytes], indices: Sequence[int], is_read: Callable[[str], bool]
) -> tuple[list[RecordTable], list[Reject]]:
    """Takes the records at `indices`. Only the names for which `is_read` holds tell two tables apart."""
    documents, parsed, faults = DOCUMENTS.parse(list(map(records.__getitem__, indices)))
    rejects = [Reject(indices[fault.index], fault.reason) for fault in faults]
    places = list(map(indices.__getitem__, parsed.tolist())) if faults else indices
    if list in set(map(type, documents)) or not all(map(_WRAPPING.isdisjoint, documents)):
        opened = _Opened(is_read)
        for place, document in zip(places, documents, strict=True):
            opened.add(place, document)
        opened.parse_captures()
        documents, places, rejects = opened.events, opened.places, rejects + opened.rejects
    found = _Found(records, places, documents, is_read)
    return [found.table(names, rows) for names, rows in _shapes(documents, is_read).items()], rejects


class _Opened:
    """The events in lists, batches and PostHog's capture records. Each can reach its envelope."""

    def __init__(self, is_read: Callable[[str], bool]) -> None:
        self.events: list[Event] = []
        self.places: list[int] = []
        self.rejects: list[Reject] = []
        self._captures: list[int] = []
        self._is_read = is_read

    def add(self, place: int, document: Any) -> None:
        if type(document) is list:
            if dict not in map(type, document):
                self.rejects.append(Reject(place, RejectReason.NOT_OBJECT.value))
            else:
                self._add_items(place, document, {"batch": True})
        elif type(items := document.get("batch")) is list:
            document["batch"] = True
            self._add_items(place, items, _shortened(document) if len(items) > 1 else document)
        elif "now" in document and type(document.get("data")) is str:
            self._captures.append(len(self.events))
            self._add_event(place, document)
        elif (items := self._listed(document)) is not None:
            self._add_items(place, items, {"batch": True})
        else:
            self._add_event(place, document)

    def parse_captures(self) -> None:
        """A capture record holds its event as text. They are parsed together, which is much cheaper."""
        events, parsed, _ = DOCUMENTS.parse([self.events[at]["data"].encode() for at in self._captures])
        for at, event in zip(map(self._captures.__getitem__, parsed.tolist()), events, strict=True):
            if type(event) is dict:
                event[ENVELOPE], self.events[at] = self.events[at], event

    def _listed(self, document: Event) -> list[Any] | None:
        for name in _LISTS:
            if type(items := document.get(name)) is list and not any(map(self._is_read, document)):
                return items
        return None

    def _add_items(self, place: int, items: list[Any], envelope: Event) -> None:
        if not items:
            self.rejects.append(Reject(place, RejectReason.EMPTY.value))
        for item in items:
            if type(item) is not dict:
                self.rejects.append(Reject(place, RejectReason.NOT_OBJECT.value, msgspec.json.encode(item)))
            elif len(envelope) == 1 and ("batch" in item or ("now" in item and "data" in item)):
                self.add(place, item)
            else:
                item[ENVELOPE] = envelope
                self._add_event(place, item)

    def _add_event(self, place: int, event: Event) -> None:
        self.places.append(place)
        self.events.append(event)


def _shortened(envelope: Event) -> Event:
    return {key: own for key, own in envelope.items() if type(own) is not str or len(own) <= _LONGEST_SHARED_TEXT}


def _shapes(events: list[Event], is_read: Callable[[str], bool]) -> dict[frozenset[str], Sequence[int]]:
    """The events' numbers, by the names that they have."""
    layouts = set(map(tuple, events))
    names = frozenset(filter(is_read, set().union(*layouts)))
    if events and all(map(names.issubset, layouts)):
        return {names: range(len(events))}
    shapes: defaultdict[frozenset[str], list[int]] = defaultdict(list)
    for at, shape in enumerate(map(names.intersection, events)):
        shapes[shape].append(at)
    return dict(shapes)


@dataclass
class _Found:
    """Every event, and the index of its record."""

    records: Sequence[bytes]
    places: Sequence[int]
    events: list[Event]
    is_read: Callable[[str], bool]
    _as_written: dict[int, list[Event]] = field(default_factory=dict)

    def table(self, names: frozenset[str], rows: Sequence[int]) -> RecordTable:
        events, places = list(map(self.events.__getitem__, rows)), list(map(self.places.__getitem__, rows))
        return RecordTable(
            sorted(names),
            lambda name: list(map(itemgetter(name), events)),
            places,
            item=lambda row: self._own(rows[row]),
        )

    def _own(self, at: int) -> bytes | None:
        """An event that shares its record. Parsing made its fractions text, so the record is parsed again."""
        event, place = self.events[at], self.places[at]
        first = bisect_left(self.places, place)
        if bisect_right(self.places, place) == first + 1:
            return None
        if place not in self._as_written:
            opened = _Opened(self.is_read)
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                opened.add(place, _AS_WRITTEN.decode(self.records[place]))
            self._as_written[place] = opened.events
        if written := self._as_written[place]:
            event = written[at - first]
        return msgspec.json.encode({key: value for key, value in event.items() if key != ENVELOPE})
