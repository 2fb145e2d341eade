"""Payloads of any size, as records that fit Kafka's default limit of 1 MB."""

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
        """The payload that this fragment completes, if any. One whose start was never added is passed over."""
        index, count = _HEADER.unpack_from(fragment)
        if index == 0:
            self._open[sender] = (offset, [])
        if sender not in self._open:
            return None
        self._open[sender][1].append(fragment[_HEADER.size :])
        return b"".join(self._open.pop(sender)[1]) if index == count - 1 else None

    def resume_offset(self, offset: int) -> int:
        """Where a successor must start reading to see whole all the payloads that end at `offset` or later."""
        return min((start for start, _ in self._open.values()), default=offset)
