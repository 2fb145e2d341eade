"""Logs as decoded clicks, in order of time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from stitch_core.base.parallel import CORES
from stitch_core.clicks.batch import CLICK, Clicks
from stitch_core.settings import InputSettings
from streams.inputs.logs import Block, read_logs
from streams.inputs.options import Log
from streams.inputs.sorting import merge_day, store_run
from streams.inputs.spill import MEMORY_BUDGET_BYTES, Spill, open_spill
from streams.inputs.survey import Survey

BATCH_CLICKS = 1 << 17
_RUN_BYTES = 24 << 20

OnReject = Callable[[str, str, bytes], None]


class ClicksByDay:
    """All the clicks of some logs. `read` counts their records, the `rejected` among them."""

    def __init__(self, spill: Spill, batch_clicks: int) -> None:
        self.read = 0
        self.rejected = 0
        self.survey = Survey()
        self.days: list[int] = []
        self._spill = spill
        self._batch_clicks = batch_clicks

    def batches(self, day: int) -> Iterator[Clicks]:
        """A day's clicks by time, and then by fingerprint. It can be called again."""
        return merge_day(self._spill, day, self._batch_clicks)

    def _load(self, blocks: Iterable[Block], on_reject: OnReject, run_bytes: int) -> None:
        run: list[Clicks] = []
        count = 0
        for block in blocks:
            self._account_for(block, on_reject)
            if len(block.decoded.clicks):
                run.append(block.decoded.clicks)
                count += len(block.decoded.clicks)
            if count * CLICK.itemsize > run_bytes:
                store_run(Clicks.concat(run), self._spill)
                run, count = [], 0
        if run:
            store_run(Clicks.concat(run), self._spill)
        self.days = self._spill.days

    def _account_for(self, block: Block, on_reject: OnReject) -> None:
        self.read += block.decoded.read
        self.rejected += len(block.decoded.rejects)
        for reject in block.decoded.rejects:
            on_reject(*block.chunk.describe(reject))


@contextmanager
def clicks_by_day(
    logs: Sequence[Log],
    settings: InputSettings,
    on_reject: OnReject,
    on_progress: Callable[[int], None],
    *,
    budget_bytes: int = MEMORY_BUDGET_BYTES,
    batch_clicks: int = BATCH_CLICKS,
) -> Iterator[ClicksByDay]:
    """Read and decode everything on entry. The files need not be sorted, or fit in memory.

    `on_reject` is given a record's place, the reason and the record; `on_progress` the bytes on disk just consumed.
    """
    with open_spill(budget_bytes) as spill:
        log = ClicksByDay(spill, batch_clicks)
        log._load(read_logs(logs, settings, log.survey, on_progress, CORES), on_reject, min(_RUN_BYTES, budget_bytes))
        yield log
