"""JSON records of any source, as tables of the events that have the same fields."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stitch_core.decode.json_records import DOCUMENTS, embedded
from stitch_core.decode.results import Reason, Reject
from stitch_core.decode.source import ENVELOPE
from stitch_core.decode.tables import Table

Event = dict[str, Any]
# Every event of a batch reads its envelope's values, so a long one would cost its length that many times.
_LONGEST_SHARED_TEXT = 1024


def object_tables(
    records: Sequence[bytes], indices: Sequence[int], is_read: Callable[[str], bool]
) -> tuple[list[Table], list[Reject]]:
    """Takes the records at `indices`. Only the names for which `is_read` holds tell two tables apart."""
    documents, parsed, faults = DOCUMENTS.parse([records[index] for index in indices])
    rejects = [Reject(indices[fault.index], fault.reason) for fault in faults]
    events: list[tuple[int, Event]] = []
    for at, document in zip(parsed.tolist(), documents, strict=True):
        if type(document) is dict and "batch" not in document and "data" not in document:
            events.append((indices[at], document))
            continue
        for event in _unwrap(document):
            if isinstance(event, Reason):
                rejects.append(Reject(indices[at], event.value))
            elif isinstance(event, dict):
                events.append((indices[at], event))
            else:
                rejects.append(Reject(indices[at], Reason.NOT_OBJECT.value, json.dumps(event).encode()))
    names = frozenset(filter(is_read, set().union(*(event for _, event in events))))
    shapes: defaultdict[frozenset[str], list[tuple[int, Event]]] = defaultdict(list)
    for entry in events:
        shapes[names.intersection(entry[1])].append(entry)
    return [_table(shape, *zip(*entries, strict=True)) for shape, entries in shapes.items()], rejects


def _unwrap(document: Any) -> Iterator[Any]:
    """The events in a list, a batch or PostHog's capture record. Each can reach its envelope."""
    if type(document) is list:
        if not any(type(item) is dict for item in document):
            yield Reason.NOT_OBJECT
            return
        document = {"batch": document}
    if type(items := document.get("batch")) is not list:
        is_capture = "now" in document and type(document.get("data")) is str
        if not (is_capture and type((items := embedded([document["data"]]))[0]) is dict):
            yield document
            return
    if not items:
        yield Reason.EMPTY
    envelope = {key: own for key, own in document.items() if type(own) is not str or len(own) <= _LONGEST_SHARED_TEXT}
    for item in items:
        if type(item) is not dict:
            yield item
        elif "batch" in item or ("now" in item and "data" in item):
            yield from _unwrap(item) if len(document) == 1 else [item]
        else:
            yield {**item, ENVELOPE: envelope}


def _table(names: frozenset[str], indices: Sequence[int], events: Sequence[Event]) -> Table:
    def item(row: int) -> bytes | None:
        own = {key: value for key, value in events[row].items() if key != ENVELOPE}
        envelope = events[row].get(ENVELOPE)
        return json.dumps(own).encode() if type(envelope) is dict and "batch" in envelope else None

    return Table(sorted(names), lambda name: [event[name] for event in events], indices, item=item)
