"""The clock that expiry reads: the latest day on which many visitors clicked.

It moves to the next day with that day's first clicks. To skip days it needs enough visitors on the new day, and more
for a longer skip, so that a few devices with wrong clocks expire nothing.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, distinct, run_bounds
from stitch_core.base.types import Keys
from stitch_core.base.units import LATE_US, day_of
from stitch_core.clicks.batch import Clicks
from stitch_core.messages import Census
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table

SAMPLE_SIZE = 32
MANY_VISITORS = 10
MONTH_DAYS = 30  # how many days' visitors may add up to enough
PAST_DAYS = 14  # how many past days show what a usual day is
SHORT_SKIP_DAYS = 3  # a skip this short, as over a weekend, needs only MANY_VISITORS
MOST_USUAL_DAYS = 3  # the longest skip takes the visitors of this many usual days


def census(clicks: Clicks, today: int) -> Census:
    """Sample the visitors of each day up to `today`.

    A sample is the day's smallest visitor hashes. Such samples can be merged in any order, and estimate a count.
    `open_day` takes the latest click for the present time, which is right only for clicks in order of time.
    """
    days, visitors = day_of(clicks.rows["time_us"]), clicks.rows["visitor"]
    begun_day = int(np.median(days)) if len(days) else 0
    if begun_day > today or 2 * np.count_nonzero(days == begun_day) <= len(days):
        begun_day = 0
    open_day = int(day_of(clicks.rows["time_us"][days <= today] - LATE_US).max(initial=0))
    counted = (days <= today) & (visitors != 0) & ~clicks.rows["crawler"]
    order = np.argsort(days[counted], kind="stable")
    days, visitors = days[counted][order], visitors[counted][order]
    bounds = run_bounds(days)
    samples = [distinct(day)[:SAMPLE_SIZE] for day in np.split(visitors, bounds[1:-1])]
    sizes = np.array([len(sample) for sample in samples[: len(bounds) - 1]], np.int64)
    return Census(days[bounds[:-1]], Ragged(bounds_of(sizes), np.concatenate(samples)), begun_day, open_day)


class Clock:
    """Merges censuses, and moves `day` forward when they show enough visitors. It starts at 0, and never falls."""

    def __init__(self) -> None:
        # By day. The clock's day and later days have a sample of their visitors, and earlier days only a count.
        self.table = Table([("is_clock", "?"), ("visitors", "f4")], item=np.uint64)
        self.day = 0

    def restore(self) -> None:
        self.day = int(self.table.keys[np.flatnonzero(self.table.rows["is_clock"])].max(initial=0))

    def advance(self, seen: Census) -> bool:
        """Add a census to the samples. Returns whether the clock moved."""
        before = self.day
        for number, day in enumerate(seen.days.tolist()):
            if day < self.day:
                continue
            slot, _ = self.table.claim(np.array([day]))
            both = np.concatenate([self.table.items.get(slot).items, seen.visitors.take(np.array([number])).items])
            sample = distinct(both)[:SAMPLE_SIZE]
            self.table.items.set(slot, Ragged(np.array([0, len(sample)]), sample))
            self.table.touch(slot)
            self._move_towards(day)
        if self.day and seen.begun_day == self.day + 1 and _estimated_visitors(self._sample(self.day)) >= MANY_VISITORS:
            self._move_to(seen.begun_day)
        return self.day > before

    def blur(self, visitors: Keys) -> None:
        """Cut erased visitors' hashes down to their top bits: too few to identify them, and enough to count them."""
        slots = self.table.slots()
        samples = self.table.items.get(slots)
        samples.items[np.isin(samples.items, visitors)] &= np.uint64(2**64 - 2**40)
        self.table.items.set(slots, samples)
        self.table.touch(slots)

    def _sample(self, day: int) -> Keys:
        return self.table.items.get(self.table.present(np.array([day]))).items

    def _move_towards(self, latest: int) -> None:
        """Move to the last day since which enough visitors clicked. On all but a very quiet site, that is `latest`."""
        days, sample = np.arange(latest, max(self.day, latest - MONTH_DAYS), -1), np.zeros(0, np.uint64)
        busy_days = 0
        for day in days[self.table.find(days.view(np.uint64)) != ABSENT].tolist():
            day_sample = self._sample(day)
            sample = distinct(np.append(sample, day_sample))[:SAMPLE_SIZE]
            busy_days += len(day_sample) >= MANY_VISITORS
            # A whole month of busy days is real however small it looks, as after bots swelled what was usual.
            if _estimated_visitors(sample) >= self._needed(day) or busy_days == MONTH_DAYS:
                self._move_to(latest if busy_days == MONTH_DAYS else day)
                return

    def _move_to(self, day: int) -> None:
        slot, _ = self.table.claim(np.array([day]))
        self.day, self.table.rows["is_clock"][slot] = day, True
        self.table.touch(slot)
        slots = self.table.slots()
        for past in slots[(self.table.keys[slots] < day) & (self.table.items.get(slots).sizes > 0)].reshape(-1, 1):
            self.table.rows["visitors"][past] = _estimated_visitors(self.table.items.get(past).items)
            self.table.items.clear(past)
            self.table.touch(past)
        self.table.remove(slots[self.table.keys[slots] < max(day - PAST_DAYS, 0)])

    def _needed(self, day: int) -> float:
        """How many visitors a move to `day` needs.

        That is a usual day's visitors for each month skipped, but never over half of all those on the past days.
        """
        if not self.day or day <= self.day + SHORT_SKIP_DAYS:
            return MANY_VISITORS
        counts = self.table.rows["visitors"][self.table.slots()]
        counts = np.append(counts[counts > 0], _estimated_visitors(self._sample(self.day)))
        usual = float(np.median(counts)) * min((day - self.day) / MONTH_DAYS, MOST_USUAL_DAYS)
        return max(MANY_VISITORS, min(usual, float(counts.sum()) / 2))


def _estimated_visitors(sample: Keys) -> float:
    """Estimate the number of distinct hashes from a sample of the smallest."""
    return len(sample) if len(sample) < SAMPLE_SIZE else max(SAMPLE_SIZE, (SAMPLE_SIZE - 1) * 2**64 / float(sample[-1]))
