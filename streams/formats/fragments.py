"""Splits a payload of any size into records that fit Kafka's default limit of 1 MB, and joins them again."""

import struct
from collections.abc import Hashable

FRAGMENT_BYTES = 800_000
_HEADER = struct.Struct(">II")  # this fragment's index, and how many there are


def split(payload: bytes) -> list[bytes]:
    starts = range(0, len(payload), FRAGMENT_BYTES)
    return [_HEADER.pack(i, len(starts)) + payload[start : start + FRAGMENT_BYTES] for i, start in enumerate(starts)]


class Assembler:
    """Joins fragments. Each sender's come in order, but those of several senders may be interleaved."""

    def __init__(self) -> None:
        self._open: dict[Hashable, tuple[int, list[bytes]]] = {}

    def add(self, sender: Hashable, offset: int, fragment: bytes) -> bytes | None:
        """Return the payload if this fragment completes one. A payload whose first fragment was missed is skipped."""
        index, count = _HEADER.unpack_from(fragment)
        if index == 0:
            self._open[sender] = (offset, [])
        if sender not in self._open:
            return None
        self._open[sender][1].append(fragment[_HEADER.size :])
        return b"".join(self._open.pop(sender)[1]) if index == count - 1 else None

    def resume_offset(self, offset: int) -> int:
        """Where to read from after a restart: the start of the earliest unfinished payload, or else `offset`."""
        return min((start for start, _ in self._open.values()), default=offset)
