"""The records of a database, seen through the changes that are not committed yet."""

import struct
from bisect import bisect_left
from collections import Counter
from functools import cached_property

from stitch_core.errors import StitchError
from streams.formats.fragments import FRAGMENT_BYTES
from streams.storage.database import Changes, Database, Page

LOST_RECORDS = (
    "a changelog has lost records. Its cleanup.policy must be compact alone. "
    "Publish the log again under a new --prefix."
)
PARTS = b"p/"
_NUMBER = struct.Struct(">I")
_SPLIT = b"\xff"  # starts a value that only gives the number of its parts. No layout has this number.


class RecordBuffer:
    """Changes wait here until `take`, because a task's database must never be ahead of its changelog.

    A value may have any size. One that is too large for Kafka is stored in parts, each under a key of its own.
    With `write_through`, for a database that has no changelog, changes go to the database at once.
    """

    def __init__(self, database: Database, *, write_through: bool = False) -> None:
        self.database, self._write_through = database, write_through
        self._waiting: Changes = {}
        self._sorted_keys: list[bytes] | None = None  # of `_waiting`

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        values = self.database.get(keys)
        if self._waiting:
            return [self._waiting.get(key, value) for key, value in zip(keys, values, strict=True)]
        return values

    def scan(self, start: bytes, end: bytes, limit: int) -> Page:
        """As `Database.scan`."""
        if self._sorted_keys is None:
            self._sorted_keys = sorted(self._waiting)
        changed = self._sorted_keys[bisect_left(self._sorted_keys, start) : bisect_left(self._sorted_keys, end)]
        page = self.database.scan(start, end, limit + len(changed))
        if not changed:
            return page
        merged = dict(zip(*page, strict=True)) | {key: self._waiting[key] for key in changed}
        found = sorted((key, value) for key, value in merged.items() if value is not None)[:limit]
        return [key for key, _ in found], [value for _, value in found]

    def whole(self, key: bytes, value: bytes) -> bytes:
        """A value that `get` or `scan` gave, joined from its parts if it has any."""
        if not value.startswith(_SPLIT):
            return value
        (count,) = _NUMBER.unpack(value[1:])
        _, parts = self.database.scan(_part_key(key, 0), _part_key(key, count), count)
        if len(parts) < count:
            raise StitchError(LOST_RECORDS)
        return b"".join(parts)

    def put(self, changes: Changes) -> None:
        self._waiting |= changes
        self._sorted_keys = None
        if self._write_through:
            self.database.write(self.take())

    def take(self) -> Changes:
        """The waiting changes, in records that Kafka accepts. Write them to the database before the next read."""
        changes, self._waiting, self._sorted_keys = self._waiting, {}, None
        for key in [key for key in self._part_counts if key in changes]:
            changes |= {_part_key(key, at): None for at in range(self._part_counts.pop(key))}
        for key, value in [(key, value) for key, value in changes.items() if value and len(value) > FRAGMENT_BYTES]:
            starts = range(0, len(value), FRAGMENT_BYTES)
            changes |= {_part_key(key, at): value[start : start + FRAGMENT_BYTES] for at, start in enumerate(starts)}
            changes[key], self._part_counts[key] = _SPLIT + _NUMBER.pack(len(starts)), len(starts)
        return changes

    @cached_property
    def _part_counts(self) -> dict[bytes, int]:
        """For each key whose value is split. There are few."""
        return Counter(key[len(PARTS) : -_NUMBER.size] for keys, _ in self.database.pages(PARTS) for key in keys)


def _part_key(key: bytes, number: int) -> bytes:
    return PARTS + key + _NUMBER.pack(number)
