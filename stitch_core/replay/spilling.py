"""Lets the stages of a replay keep on a disk what does not fit in memory. The caller supplies the disks."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from stitch_core.messages import Stage
from stitch_core.state.pager import OpenDisk, Pager

BUDGET_BYTES = 256 << 20  # for the `DiskTable`s of one stage

# Opens a context in which there are disks for any number of tables. If it gives None, all stays in memory.
TemporaryDisks = Callable[[], AbstractContextManager[OpenDisk | None]]
NO_DISKS: TemporaryDisks = nullcontext


def spill(open_disk: OpenDisk | None, *stages: Stage) -> None:
    """From now on, a `release` may move these stages' rows to disks. None is opened while they fit the budget."""
    if open_disk:
        for stage in stages:
            Pager(stage.tables, open_disk, BUDGET_BYTES, BUDGET_BYTES // 4)
