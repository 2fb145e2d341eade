"""Keeps the rows that a stage's `DiskTable`s hold in memory within a budget."""

from collections.abc import Callable, Mapping
from functools import partial

from stitch_core.state.disk_table import Disk, DiskTable
from stitch_core.state.table import Table

OpenDisk = Callable[[str, DiskTable], Disk]  # given a table's name and the table


class Pager:
    """The host of a stage makes one for its tables, and calls `trim` or `release_all` after each step.

    A table gets its disk when it is first evicted, so a small replay never opens one. A host whose disks already hold
    rows calls `attach_all` first.

    With `least_bytes`, each eviction brings the budget nearer to that. A cache that must be emptied again and again
    holds too little of the state to be worth its memory.
    """

    def __init__(
        self, tables: Mapping[str, Table], open_disk: OpenDisk, budget_bytes: int, least_bytes: int | None = None
    ) -> None:
        self._names = {table: name for name, table in tables.items() if isinstance(table, DiskTable)}
        self._open_disk, self._budget_bytes = open_disk, budget_bytes
        self._least_bytes = min(budget_bytes, least_bytes or budget_bytes)
        for table in self._names:
            table.on_release = partial(self._released, table)

    def attach_all(self) -> None:
        for table in self._names:
            self._attach(table)

    def trim(self) -> None:
        """Evict the largest tables until the rest fit the budget. The stage must hold no slots."""
        kept_bytes = 0
        for table in sorted(self._names, key=lambda table: table.memory_bytes):
            kept_bytes += table.memory_bytes
            if kept_bytes > self._budget_bytes:
                self._evict(table)

    def evict_all(self) -> None:
        for table in self._names:
            self._evict(table)

    def _released(self, table: DiskTable) -> None:
        """Within a step only this table may go, which is worth it only if it takes more than an even share."""
        is_large = table.memory_bytes * len(self._names) > self._budget_bytes
        if is_large and sum(other.memory_bytes for other in self._names) > self._budget_bytes:
            self._evict(table)

    def _evict(self, table: DiskTable) -> None:
        self._attach(table)
        table.flush()
        table.empty_memory()
        self._budget_bytes = max(self._budget_bytes * 7 // 8, self._least_bytes)

    def _attach(self, table: DiskTable) -> None:
        if table.disk is None:
            table.attach(self._open_disk(self._names[table], table))
