"""A stage's tables as a log of segments, one a commit, that stays within a few times their size.

A segment holds the keys that changed. When the log has grown too long, a sweep adds a slice of the unchanged keys to
each segment too. Once it has passed every slot, the segments from before its start say nothing more, and go.
An erasure also asks for a sweep, since the older segments still hold what it removed.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Counts, Keys
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Patch, Table
from streams.formats import fragments, wire
from streams.formats.migration import current_patches

SLACK = 3  # a sweep starts when the log is this many times the tables...
SMALL_BYTES = 1 << 16  # ...and more than this, which is also the least that a sweep takes at once
_SEGMENT_OVERHEAD_BYTES = 512
URGENT_BYTES = 4 << 20  # the least that a sweep takes at once when an erasure waits for it
_KEY = struct.Struct(">cQ")

ChangelogRecords = dict[bytes, bytes | None]


def key_of(number: int) -> bytes:
    """Fragments are numbered through all segments, and their keys sort in that order."""
    return _KEY.pack(b"s", number)


def with_erasures(tables: Mapping[str, Table]) -> dict[str, Table]:
    """All that a changelog holds: a stage's tables, and when the fragments from before each erasure are to go."""
    return {**tables, "erasures": Table([("due_s", "f8")])}  # by the number of the first fragment after it


def patches_in(stored: Iterable[bytes], tables: Mapping[str, Table]) -> Iterator[dict[str, Patch]]:
    """The segments in a run of fragments, in the layouts of these tables."""
    assembler = fragments.Assembler()
    for fragment in stored:
        if payload := assembler.add(None, 0, fragment):
            yield current_patches(wire.unpack(payload, dict[str, Patch]), tables)


@dataclass
class _Sweep:
    first: int  # the number of the first fragment written since it began
    spans: dict[str, int]  # a key that gets a later slot, or a reused one, is in the journal anyway
    done: float = 0.0
    logged_bytes: int = 0


class Segments:
    def __init__(self, tables: dict[str, Table]) -> None:
        self.live = range(0)  # the numbers of the fragments that rebuild the tables
        self.table_bytes = 0
        self._tables = with_erasures(tables)
        self._erasures = self._tables["erasures"]
        self._logged_bytes = 0
        self._sweep: _Sweep | None = None

    def load(self, live: range, stored: Iterable[bytes]) -> None:
        """Fill the empty tables from the fragments numbered `live`, and note all changes from then on."""
        self.live, never_stored = live, set(self._tables)
        for segment in patches_in(map(self._counted, stored), self._tables):
            never_stored -= segment.keys()
            for name, patch in segment.items():
                self._tables[name].load(patch)
        self._measure()
        for name, table in self._tables.items():
            table.start_journal()
            if name in never_stored:
                table.touch(table.slots())  # what a new stage, or a new release's table, starts with

    def note_erasure(self, due_s: float) -> None:
        """From that time on, sweep until no segment from before the next one is left."""
        slot, _ = self._erasures.claim(np.array([self.live.stop]))
        self._erasures.rows["due_s"][slot] = due_s

    @property
    def is_overdue(self) -> bool:
        """If so, commits must go on even without input."""
        slots = self._erasures.slots()
        open_ = slots[self._erasures.keys[slots] > self.live.start]
        return bool((self._erasures.rows["due_s"][open_] <= time.time()).any())

    def take_changes(self) -> ChangelogRecords:
        """The records that bring the changelog up to date: a segment, and tombstones if that ends a sweep."""
        slots, urgent = self._erasures.slots(), self.is_overdue
        self._erasures.remove(slots[self._erasures.keys[slots] <= self.live.start])
        keys = {name: table.take_journal() for name, table in self._tables.items()}
        if not urgent and not any(map(len, keys.values())):
            return {}
        self._measure()
        self._add_swept(keys, urgent=urgent)
        payload = wire.pack({name: self._tables[name].export(some) for name, some in keys.items() if len(some)})
        changes: ChangelogRecords = {key_of(n): part for n, part in enumerate(fragments.split(payload), self.live.stop)}
        self.live = range(self.live.start, self.live.stop + len(changes))
        return changes | dict.fromkeys(map(key_of, self._superseded(len(payload) + _SEGMENT_OVERHEAD_BYTES)))

    def _counted(self, fragment: bytes) -> bytes:
        self._logged_bytes += len(fragment) + _SEGMENT_OVERHEAD_BYTES
        return fragment

    def _measure(self) -> None:
        self.table_bytes = sum(_bytes(table, len(table), table.items.sizes) for table in self._tables.values())

    def _add_swept(self, keys: dict[str, Keys], *, urgent: bool) -> None:
        live_bytes = SMALL_BYTES + self.table_bytes
        if self._sweep is None:
            if self._logged_bytes <= SLACK * live_bytes and not urgent:
                return
            self._sweep = _Sweep(self.live.stop, {name: table.span for name, table in self._tables.items()})
        # At twice the pace of the changes, a sweep ends before they add half the tables' size to the log.
        changed_bytes = sum(_bytes_of_keys(self._tables[name], some) for name, some in keys.items())
        start = self._sweep.done
        self._sweep.done = min(
            1.0, start + max(2 * changed_bytes, URGENT_BYTES if urgent else SMALL_BYTES) / live_bytes
        )
        for name, span in self._sweep.spans.items():
            table, slots = self._tables[name], slice(int(start * span), int(self._sweep.done * span))
            keys[name] = distinct(np.concatenate([keys[name], table.keys[slots][table.live[slots]]]))

    def _superseded(self, added_bytes: int) -> range:
        self._logged_bytes += added_bytes
        if (sweep := self._sweep) is None:
            return range(0)
        sweep.logged_bytes += added_bytes
        if sweep.done < 1:
            return range(0)
        old, self.live = range(self.live.start, sweep.first), range(sweep.first, self.live.stop)
        self._logged_bytes, self._sweep = sweep.logged_bytes, None
        return old


def _bytes(table: Table, keys: int, item_counts: Counts) -> int:
    """Roughly what a patch of so many keys takes."""
    key_bytes = 16 + table.rows.itemsize + (32 if len(table.texts) else 0)
    return keys * key_bytes + int(item_counts.sum()) * table.items.heap.itemsize


def _bytes_of_keys(table: Table, keys: Keys) -> int:
    slots, sizes = table.find(keys), table.items.sizes
    return _bytes(table, len(keys), sizes[slots[(slots != ABSENT) & (slots < len(sizes))]])
