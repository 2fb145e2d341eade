"""The records of the rejected topic."""

import msgspec

from streams.rejects import reject_line

QUOTED_BYTES = 100_000  # with JSON's escapes and a copy in base64, this much still fits in a Kafka record


class RejectedLines(list[bytes]):
    """A batch for the rejected topic: records that a worker could not judge without their file."""


def rejected_record(place: str, reason: str, record: bytes) -> bytes:
    line = reject_line(place, reason, record[:QUOTED_BYTES])
    if len(record) <= QUOTED_BYTES:
        return line
    return msgspec.json.encode(msgspec.json.decode(line) | {"truncated": True})
