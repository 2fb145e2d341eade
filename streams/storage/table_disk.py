"""One table's records in a database: the `Disk` of a `DiskTable`, and where a plain table is loaded from."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from stitch_core.base.types import Keys
from stitch_core.state.disk_table import LAST_KEY
from stitch_core.state.table import Patch
from streams.formats import wire
from streams.formats.migration import current_patch
from streams.storage import encoding
from streams.storage.database import Changes
from streams.storage.record_buffer import RecordBuffer

_PAGE_KEYS = 50_000


class TableDisk:
    """It reads and writes patches in today's `layout`. `stored_layouts` are those that the records may have.

    A record keeps an older layout until its row next changes, so a new field costs no pass over the table.
    """

    def __init__(self, records: RecordBuffer, name: str, layout: Patch, stored_layouts: list[Patch]) -> None:
        self._records, self._name, self._prefix, self._layout = records, name, encoding.prefix_of(name), layout
        for stored in stored_layouts:
            current_patch(name, stored, layout)  # refuses a layout that cannot be converted, before any row is read
        is_known = bool(stored_layouts) and wire.pack(stored_layouts[-1]) == wire.pack(layout)
        self.layouts = stored_layouts if is_known else [*stored_layouts, layout]
        self._number = len(self.layouts) - 1

    def read(self, keys: Keys) -> Patch:
        keys = np.sort(keys)  # RocksDB is faster in its own order
        encoded = encoding.encode_keys(self._prefix, keys)
        values = self._records.get(encoded)
        exists = np.fromiter(map(bool, values), np.bool_, len(values))
        return self._decoded(keys[exists], list(compress(encoded, values)), list(filter(None, values)))

    def scan(self, first: int, last: int, limit: int) -> Patch:
        start, end = encoding.encode_keys(self._prefix, np.array([first, last], np.uint64))
        encoded, values = self._records.scan(start, end + b"\0", limit)
        return self._decoded(encoding.decode_keys(self._prefix, encoded), encoded, values)

    def write(self, patch: Patch) -> None:
        keys, values = encoding.encode_keys(self._prefix, patch.keys), encoding.encode_values(patch, self._number)
        changes: Changes = dict(zip(keys, values, strict=True))
        changes |= dict.fromkeys(encoding.encode_keys(self._prefix, patch.removed))
        self._records.put(changes)

    def pages(self) -> Iterator[Patch]:
        """All of the table, in ascending order of key."""
        first = 0
        while first <= LAST_KEY and len((page := self.scan(first, LAST_KEY, _PAGE_KEYS)).keys):
            first = int(page.keys[-1]) + 1
            yield page

    def patch_for(self, changes: Changes) -> Patch:
        """What these changes, which the database already has, did to this table."""
        keys = encoding.decode_keys(self._prefix, [key for key in changes if key.startswith(self._prefix)])
        patch = self.read(keys)
        return replace(patch, removed=np.setdiff1d(keys, patch.keys))

    def _decoded(self, keys: Keys, encoded: list[bytes], values: list[bytes]) -> Patch:
        if not values:
            return self._layout
        if {value[0] for value in values} - {self._number}:
            values = self._in_todays_layout(keys, list(map(self._records.whole, encoded, values)))
        return encoding.decode_values(keys, values, self._layout)

    def _in_todays_layout(self, keys: Keys, values: list[bytes]) -> list[bytes]:
        numbers = np.array([value[0] for value in values])
        for number in set(numbers.tolist()) - {self._number}:
            places = np.flatnonzero(numbers == number).tolist()
            old = encoding.decode_values(keys[places], [values[at] for at in places], self.layouts[number])
            new = encoding.encode_values(current_patch(self._name, old, self._layout), self._number)
            for at, value in zip(places, new, strict=True):
                values[at] = value
        return values
