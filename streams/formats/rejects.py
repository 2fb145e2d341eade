"""How a rejected record is written, to a file or a topic."""

import json
from base64 import b64encode

import msgspec

from stitch_core.decode import MAX_RECORD_BYTES


def reject_line(place: str, reason: str, record: bytes) -> bytes:
    """One JSON object, without a newline.

    JSON cannot hold bytes that are not UTF-8, so such a record also comes whole in `record_base64`. One past the
    size limit is cut there, and marked `truncated`.
    """
    kept = record[:MAX_RECORD_BYTES]
    text = kept.decode(errors="replace")
    line: dict[str, object] = {"record": text}
    if len(kept) < len(record):
        line["truncated"] = True
    elif text.encode() != kept:
        line["record_base64"] = b64encode(kept).decode()
    return _line(place, reason, line)


def forgotten_line(place: str, reason: str) -> bytes:
    """The line for a rejected record of someone who was to be forgotten. It leaves the record out."""
    return _line(place, reason, {"record": "", "forgotten": True})


def _line(place: str, reason: str, rest: dict[str, object]) -> bytes:
    # A file's name need not be UTF-8 either.
    line = {"place": place.encode(errors="replace").decode(), "reason": reason, **rest}
    # In ASCII, since some readers end a line at U+0085 or U+2028.
    return json.dumps(line, separators=(",", ":")).encode()


QUOTED_BYTES = 100_000  # with JSON's escapes and a copy in base64, this much still fits in a Kafka record


class RejectedLines(list[bytes]):
    """Lines that `publish` sends straight to the rejected topic.

    A worker could not reject these records itself, because that takes the file that they came from.
    """


def rejected_record(place: str, reason: str, record: bytes) -> bytes:
    """Like `reject_line`, but cut short enough to fit in a Kafka record."""
    line = reject_line(place, reason, record[:QUOTED_BYTES])
    if len(record) <= QUOTED_BYTES:
        return line
    return msgspec.json.encode(msgspec.json.decode(line) | {"truncated": True})
