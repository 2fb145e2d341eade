"""A log without the people that were to be forgotten."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Indices
from stitch_core.clicks.batch import Clicks
from stitch_core.clicks.hashes import id_hashes
from stitch_core.replay.pipeline import Log


class LogWithoutForgotten:
    """A log in which some clicks have no ids: those of these visitors, and of every device that ever used these logins.

    Such clicks are still counted, like any click with a placeholder for an id, but belong to no visitor.
    """

    def __init__(self, log: Log, visitor_ids: Sequence[str], user_ids: Sequence[str]) -> None:
        self.days = log.days
        self._log, self._accounts = log, id_hashes(user_ids)
        batches = (clicks.rows for day in (log.days if user_ids else ()) for clicks in log.batches(day))
        devices = (distinct(rows["visitor"][np.isin(rows["account"], self._accounts)]) for rows in batches)
        self._visitors = np.setdiff1d(np.concatenate([id_hashes(visitor_ids), *devices]), np.zeros(1, np.uint64))

    def batches(self, day: int) -> Iterator[Clicks]:
        for clicks in self._log.batches(day):
            gone = np.isin(clicks.rows["visitor"], self._visitors) | np.isin(clicks.rows["account"], self._accounts)
            yield _without_ids(clicks, np.flatnonzero(gone)) if gone.any() else clicks


def _without_ids(clicks: Clicks, gone: Indices) -> Clicks:
    rows = clicks.rows.copy()
    rows["visitor"][gone] = rows["account"][gone] = 0
    return replace(clicks, rows=rows).take(np.arange(len(rows)))
