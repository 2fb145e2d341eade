"""The clock that expiry reads: the latest day on which many visitors clicked."""

from dataclasses import replace

import numpy as np

from stitch_core.arrays import Array, Ragged, bounds_of, distinct, run_bounds
from stitch_core.clicks import Clicks
from stitch_core.messages import Census
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table
from stitch_core.units import day_of

SAMPLE_SIZE = 32
MANY_VISITORS = 10
# To skip days, a day also needs this share of the clock day's visitors: on a large site, ten wrong clocks can agree.
SHARE_TO_SKIP = 0.05
QUIET_DAYS = 30  # how many days' visitors may add up to that many


def census(clicks: Clicks, today: int) -> Census:
    """The smallest visitor hashes of each day up to `today`. Such samples add up in any order, and give a count."""
    days, visitors = day_of(clicks.rows["time_us"]), clicks.rows["visitor"]
    counted = (days <= today) & (visitors != 0) & ~clicks.rows["crawler"]
    order = np.argsort(days[counted], kind="stable")
    days, visitors = days[counted][order], visitors[counted][order]
    bounds = run_bounds(days)
    samples = [distinct(day)[:SAMPLE_SIZE] for day in np.split(visitors, bounds[1:-1])]
    sizes = np.array([len(sample) for sample in samples[: len(bounds) - 1]], np.int64)
    return Census(days[bounds[:-1]], Ragged(bounds_of(sizes), np.concatenate(samples)))


def live_census(clicks: Clicks, today: int) -> Census:
    """Clicks of the broker's own day need no more witnesses.

    A replay expires a day before any click of the new one. Waiting for many visitors would let a small site's first
    clicks meet evidence that the replay has dropped.
    """
    is_today = day_of(clicks.rows["time_us"]) == today
    return replace(census(clicks, today), begun_day=today if 2 * is_today.sum() > len(clicks) else 0)


class Clock:
    def __init__(self) -> None:
        self.table = Table([("is_clock", "?")], item=np.uint64)  # by day, from the clock's day on
        self.day = 0

    def restore(self) -> None:
        self.day = int(self.table.keys[np.flatnonzero(self.table.rows["is_clock"])].max(initial=0))

    def advance(self, seen: Census) -> bool:
        """Count the visitors in, and say whether the clock moved."""
        before = self.day
        if self.day and seen.begun_day == self.day + 1 and self._visitors_of_day() >= MANY_VISITORS:
            self._move_to(seen.begun_day)
        for number, day in enumerate(seen.days.tolist()):
            if day < self.day:
                continue
            slot, _ = self.table.claim(np.array([day]))
            both = np.concatenate([self.table.items.get(slot).items, seen.visitors.take(np.array([number])).items])
            sample = distinct(both)[:SAMPLE_SIZE]
            self.table.items.set(slot, Ragged(np.array([0, len(sample)]), sample))
            self.table.touch(slot)
            self._move_towards(day)
        return self.day > before

    def blur(self, visitors: Array) -> None:
        """Keep too little of these visitors' hashes to know them by, and enough to count them."""
        slots = self.table.slots()
        samples = self.table.items.get(slots)
        samples.items[np.isin(samples.items, visitors)] &= np.uint64(2**64 - 2**40)
        self.table.items.set(slots, samples)
        self.table.touch(slots)

    def _move_towards(self, latest: int) -> None:
        """Move to the last day since which enough visitors clicked. On all but a very quiet site, that is `latest`."""
        days, sample = np.arange(latest, max(self.day, latest - QUIET_DAYS), -1), np.zeros(0, np.uint64)
        for day, slot in zip(days.tolist(), self.table.find(days), strict=True):
            if slot != ABSENT:
                sample = distinct(np.append(sample, self.table.items.get(np.array([slot])).items))[:SAMPLE_SIZE]
                if _visitors(sample) >= self._needed(day):
                    self._move_to(day)
                    return

    def _move_to(self, day: int) -> None:
        slot, _ = self.table.claim(np.array([day]))
        self.day, self.table.rows["is_clock"][slot] = day, True
        self.table.touch(slot)
        slots = self.table.slots()
        self.table.remove(slots[self.table.keys[slots] < day])

    def _needed(self, day: int) -> float:
        if not self.day or day == self.day + 1:
            return MANY_VISITORS
        return max(MANY_VISITORS, SHARE_TO_SKIP * self._visitors_of_day())

    def _visitors_of_day(self) -> float:
        return _visitors(self.table.items.get(self.table.find(np.array([self.day]))).items)


def _visitors(sample: Array) -> float:
    """How many distinct hashes there were, judging by the smallest."""
    return len(sample) if len(sample) < SAMPLE_SIZE else max(SAMPLE_SIZE, (SAMPLE_SIZE - 1) * 2**64 / float(sample[-1]))
