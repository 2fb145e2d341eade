"""Who is in a log, and which accounts each fold holds out."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from stitch_core.base.types import Counts, Integers, Keys, Mask, Texts, TimesUs
from stitch_core.base.units import HALF_HOUR_US
from stitch_core.graph.people import ROWS_A_READ
from stitch_core.learn.windows import Window, prefer_late
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.replay.pipeline import Log, Pipeline
from stitch_core.replay.progress import Advance, WatchedLog, unwatched
from stitch_core.settings import Settings
from stitch_core.state.pager import OpenDisk


@dataclass(frozen=True)
class Roster:
    """The visitors that the graph still keeps at the log's end. A visitor's position here is its node.

    They are in order of their keys, as the graph orders them.
    """

    keys: Keys
    ids: Texts
    accounts: Keys  # 0 for none
    linkable: Mask
    crawlers: Mask
    first_us: TimesUs
    half_hours: Counts
    devices: Integers
    bots: Mask  # none until `with_bots`

    def with_bots(self, windows: list[Window]) -> "Roster":
        """Mark the visitors that match takes for cookie-less bots. They never log in, and nobody stands for them."""
        found = np.concatenate([window.profile_index.bots() for window in prefer_late(windows)])
        bots = np.isin(self.keys, found) & (self.half_hours == 1) & (self.accounts == 0) & ~self.crawlers
        return replace(self, bots=bots, linkable=self.linkable & ~bots)

    @property
    def labels(self) -> Keys:
        """By node, the account if inference may link the visitor, or else 0. Only these logins can test a model."""
        return self.accounts * self.linkable

    @property
    def testable_accounts(self) -> int:
        """How many accounts logged in on two linkable visitors or more."""
        labels = self.labels
        return int((np.unique(labels[labels != 0], return_counts=True)[1] > 1).sum())

    def folds(self, count: int) -> list[Mask]:
        """For each fold, a mask of the visitors of its accounts. Accounts are dealt out in order of size."""
        _, person, sizes = np.unique(self.accounts, return_inverse=True, return_counts=True)
        fold = np.argsort(np.argsort(sizes, kind="stable"))[person] % count
        return [(fold == number) & (self.accounts != 0) for number in range(count)]


def roster_of(
    log: Log, settings: Settings, today: int, open_disk: OpenDisk | None = None, advance: Advance = unwatched
) -> Roster:
    """Replay the log with logins only, and list its visitors."""
    pipeline = Pipeline(LOGINS_ONLY, settings, today, open_disk)
    for _ in pipeline.run(WatchedLog(log, advance), None):
        pass
    people = pipeline.graph.people
    visitors = people.visitors
    parts = [
        (visitors.keys[slots], visitors.texts[slots], rows["account"], people.linkable(slots), rows["crawler"])
        for slots in chain([np.zeros(0, np.int64)], visitors.in_parts(ROWS_A_READ))
        for rows in [visitors.rows.take(slots)]
    ]
    keys, ids, accounts, linkable, crawlers = map(np.concatenate, zip(*parts, strict=True))
    activity = pl.DataFrame({"visitor": keys}).join(_activity(log), on="visitor", how="left", maintain_order="left")
    first_us, half_hours, devices = (activity[name].to_numpy() for name in ("first_us", "half_hours", "device"))
    return Roster(keys, ids, accounts, linkable, crawlers, first_us, half_hours, devices, np.zeros(len(keys), np.bool_))


def _activity(log: Log) -> pl.DataFrame:
    """By visitor, over the whole log: the time of its first click, its half hours with clicks, and its device."""
    parts = [
        pl.DataFrame({name: clicks.rows[name].copy() for name in ("visitor", "time_us", "device")})
        .group_by("visitor")
        .agg(pl.max("device"), first_us=pl.min("time_us"), half_hours=(pl.col("time_us") // HALF_HOUR_US).n_unique())
        for day in log.days
        for clicks in log.batches(day)
    ]
    return pl.concat(parts).group_by("visitor").agg(pl.min("first_us"), pl.sum("half_hours"), pl.max("device"))
