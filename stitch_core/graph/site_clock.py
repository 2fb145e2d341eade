"""Time as the graph knows it: the clock's day, the time of events, and the site's age."""

import numpy as np

from stitch_core.base.units import DAY_US
from stitch_core.graph.counters import Counters
from stitch_core.graph.rollout import site_age
from stitch_core.messages import Sightings
from stitch_core.state.table import Table


class SiteClock:
    """Follows what each match partition reports. The day is that of the partition that lags most.

    So nothing expires before every partition has reached the day. The day never goes back, and expiry never lowers
    the age.
    """

    def __init__(self, counters: Counters, sources: int) -> None:
        # By match partition: its clock, its days of evidence, and the most that it had when a day left the window.
        self.table = Table([("day", "i8"), ("days", "f4"), ("days_at_expiry", "f4")])
        self._counters, self._sources = counters.table, sources

    def start_step(self) -> None:
        self.table.claim(np.arange(self._sources, dtype=np.uint64))

    @property
    def day(self) -> int:
        return int(self.table.rows["day"][self.table.slots()].min())

    @property
    def time_us(self) -> int:
        """The time that the feed's events carry."""
        return int(max(self._counters.rows["time_us"][0], self._counters.rows["ahead_us"][0]))

    @property
    def age_days(self) -> float:
        return site_age(self.table)

    def advance(self, sightings: Sightings) -> None:
        """Move the sender's day forward, and the event time to the latest click that is not far ahead of that day."""
        slot = self.table.find(np.array([sightings.source]))
        self.table.rows["day"][slot] = np.maximum(self.table.rows["day"][slot], sightings.clock_day)
        self.table.touch(slot)
        times_us, counters = sightings.visitors["last_us"], self._counters.rows
        plausible = times_us < (sightings.clock_day + 2) * DAY_US
        counters["time_us"][0] = times_us[plausible].max(initial=max(counters["time_us"][0], self.day * DAY_US))
        # On a very small site the clock never starts. So if most clicks are far ahead of the clock, the latest gives
        # the event time, but only until the next sightings, in case those clicks are wrongly dated.
        counters["ahead_us"][0] = times_us.max() if 2 * plausible.sum() < len(times_us) else 0

    def record_age(self, source: int, days: float) -> None:
        """Note how many days of evidence a match partition has."""
        slot = self.table.find(np.array([source]))
        self.table.rows["days"][slot] = days
        self.table.touch(slot)

    def hold_age(self, source: int) -> None:
        """Days are leaving a partition's window, which must not make it younger."""
        slot, rows = self.table.find(np.array([source])), self.table.rows
        rows["days_at_expiry"][slot] = np.maximum(rows["days_at_expiry"][slot], rows["days"][slot])
        self.table.touch(slot)
