"""Logs as their original records, in order of day."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from stitch_core.units import day_of
from streams.inputs.logs import Block, read_logs
from streams.inputs.spill import MEMORY_BUDGET_BYTES, Spill, open_spill

_NO_DAY = -1
_RUN_BYTES = 16 << 20


def raw_by_day(paths: Sequence[Path], *, budget_bytes: int = MEMORY_BUDGET_BYTES) -> Iterator[list[bytes]]:
    """Batches of records: first those that are no click, then each day's in the order of the files.

    Everything is read before the first batch, so a file that is cut off gives none.
    """
    with open_spill(budget_bytes) as spill:
        run: defaultdict[int, list[bytes]] = defaultdict(list)
        run_bytes = 0
        for block in read_logs(paths, (), lambda _: None):
            for day, record in zip(_days(block), block.lines.records, strict=True):
                run[day].append(record)
            run_bytes += sum(map(len, block.lines.records))
            if run_bytes > min(_RUN_BYTES, budget_bytes):
                _store(run, spill)
                run_bytes = 0
        _store(run, spill)
        for day in spill.days:
            for page in spill.pages(day):
                yield msgspec.msgpack.decode(spill.read(page), type=list[bytes])


def _days(block: Block) -> list[int]:
    days = np.full(len(block.lines.records), _NO_DAY)
    days[block.decoded.sources] = day_of(block.decoded.clicks.rows["time_us"])
    return list(days.tolist())


def _store(run: dict[int, list[bytes]], spill: Spill) -> None:
    for day, records in run.items():
        spill.add(day, msgspec.msgpack.encode(records))
    run.clear()
