"""A `Disk` that needs no files, and a way to see all of a table wherever its rows are."""

import pickle
from dataclasses import replace

import numpy as np

from stitch_core.state.disk_table import LAST_KEY
from stitch_core.state.table import Table


def like(table):
    """An empty plain table of the same layout."""
    return Table(table.rows.dtype, item=table.items.heap.dtype if table.has_items else None, text=table.has_text)


class MemoryDisk:
    def __init__(self, table):
        self._table = like(table)

    def read(self, keys):
        return replace(self._table.export(keys), removed=keys[:0])

    def scan(self, first, last, limit):
        keys = np.sort(self._table.keys[self._table.slots()])
        return self.read(keys[(keys >= first) & (keys <= last)][:limit])

    def write(self, patch):
        self._table.load(pickle.loads(pickle.dumps(patch)))

    def everything(self):
        return self.scan(0, LAST_KEY, len(self._table))


def everything(table):
    """All of a table as one patch, in the order of its keys. Nothing is fetched."""
    if getattr(table, "disk", None) is None:
        return table.export(np.sort(table.keys[table.slots()]))
    table.flush()
    return table.disk.scan(0, LAST_KEY, 2**40)


def on_disk(folder, text):
    found = []
    for path in folder.rglob("*"):
        try:
            found += [path] if path.is_file() and text.encode() in path.read_bytes() else []
        except FileNotFoundError:
            return on_disk(folder, text)
    return found
