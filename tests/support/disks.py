"""A `Disk` that needs no files, and a way to see all of a table wherever its rows are."""

import pickle
from dataclasses import replace

import numpy as np

from stitch_core.state.disk_table import LAST_KEY
from stitch_core.state.table import Table


class MemoryDisk:
    def __init__(self, table):
        item = table.items.heap.dtype if table.has_items else None
        self._table = Table(table.rows.dtype, item=item, text=table.has_text)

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
