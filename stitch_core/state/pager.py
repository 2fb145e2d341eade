"""Keeps the rows that a stage's `DiskTable`s hold in memory within a budget."""

from collections.abc import Callable, Mapping
from functools import partial

from stitch_core.state.disk_table import Disk, DiskTable, EvictionGroup
from stitch_core.state.table import Table

OpenDisk = Callable[[str, DiskTable], Disk]  # given a table's name and the table


class Pager:
    """The host of a stage makes one for its tables, and calls `trim` or `release_all` after each step.

    A table gets its disk when it is first evicted, so a small replay never opens one. A host whose disks already hold
    rows calls `attach_all` first.
    """

    def __init__(self, tables: Mapping[str, Table], open_disk: OpenDisk, budget_bytes: int) -> None:
        self._names = {table: name for name, table in tables.items() if isinstance(table, DiskTable)}
        self._groups = list(dict.fromkeys(table.group for table in self._names))
        self._open_disk, self._budget_bytes = open_disk, budget_bytes
        for group in self._groups:
            group.on_release = partial(self._released, group)

    def attach_all(self) -> None:
        for group in self._groups:
            self._attach(group)

    def trim(self) -> None:
        """Evict the largest groups until the rest fit the budget. The stage must hold no slots."""
        kept_bytes = 0
        for group in sorted(self._groups, key=lambda group: group.memory_bytes):
            kept_bytes += group.memory_bytes
            if kept_bytes > self._budget_bytes:
                self._evict(group)

    def evict_all(self) -> None:
        for group in self._groups:
            self._evict(group)

    def _released(self, group: EvictionGroup) -> None:
        """Within a step only this group may go, which is worth it only if it takes more than an even share."""
        total_bytes = sum(other.memory_bytes for other in self._groups)
        is_large = group.memory_bytes * len(self._groups) > self._budget_bytes
        if total_bytes > self._budget_bytes and is_large:
            self._evict(group)

    def _evict(self, group: EvictionGroup) -> None:
        self._attach(group)
        group.evict()

    def _attach(self, group: EvictionGroup) -> None:
        for table in group.tables:
            if table.disk is None and table in self._names:  # a reader may use only part of a group
                table.attach(self._open_disk(self._names[table], table))
