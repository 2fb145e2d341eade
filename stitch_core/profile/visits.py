"""Cuts each visitor's clicks into visits."""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, mix_columns
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Days, Indices, Keys, Mask, Rows, Slots, Texts, TimesUs
from stitch_core.base.units import DAY_US, day_of
from stitch_core.clicks.batch import Names
from stitch_core.messages import VISIT, Visits
from stitch_core.state.table import Table

_SPAN = np.dtype([("start_us", "i8"), ("end_us", "i8"), ("clicks", "i8"), ("login_us", "i8"), ("account", "u8")])


class VisitLog:
    """Stores each visitor's visits in time order, and the texts of the logins that they show.

    Visits are kept for the whole retention, so that a click finds its visit however late it is.
    """

    def __init__(self, gap_us: int) -> None:
        self.visits = Table([("oldest_end_us", "i8")], item=_SPAN)
        self.accounts = Table([("last_day", "i8")], text=True)
        self._gap_us = gap_us

    def add(self, visitors: Names, clicks: Ragged, accounts: Names) -> Visits:
        """Add each visitor's new clicks, in time order. Returns the visits that changed or became part of another.

        A visit's id is a hash of its visitor and start.
        """
        self._remember(accounts, clicks.items[clicks.items["account"] != 0])
        slots, _ = self.visits.claim(visitors.keys)
        old = self.visits.items.get(slots)
        bounds, spans, changed, absorbed = _extend(old, clicks, self._gap_us)
        new = Ragged(bounds, spans)
        self._store(slots, new)

        owners, spans = new.owners[changed], spans[changed]
        rows = np.empty(len(spans), VISIT)
        rows["id"] = mix_columns(visitors.keys[owners], spans["start_us"])
        for column in ("start_us", "end_us", "clicks"):
            rows[column] = spans[column]
        user_ids, logged_in = np.full(len(spans), None, object), spans["account"] != 0
        user_ids[logged_in] = self.accounts.texts[self.accounts.find(spans["account"][logged_in])]
        removed = mix_columns(visitors.keys[old.owners[absorbed]], old.items["start_us"][absorbed])
        return Visits(rows, visitors.texts[owners], user_ids, removed)

    def logged_in_to(self, accounts: Keys, until_us: int) -> Keys:
        """The visitors with a visit that shows one of these logins from before that time."""
        slots = self.visits.slots()
        spans = self.visits.items.get(slots)
        shown = np.isin(spans.items["account"], accounts) & (spans.items["login_us"] <= until_us)
        return self.visits.keys[slots[distinct(spans.owners[shown])]]

    def logins_of(self, visitors: Keys) -> tuple[Keys, Texts]:
        """Each login that these visitors' visits show: its visitor, and its text."""
        slots = self.visits.present(visitors)
        spans = self.visits.items.get(slots)
        spans = spans.where(spans.items["account"] != 0)
        first = np.unique(mix_columns(spans.owners, spans.items["account"]), return_index=True)[1]
        return self.visits.keys[slots[spans.owners[first]]], self.accounts.texts[
            self.accounts.find(spans.items["account"][first])
        ]

    def bounds_after(self, visitors: Keys, times_us: TimesUs) -> tuple[Keys, TimesUs]:
        """The visitor and time of each visit's first and last click, where that is after the visitor's `times_us`."""
        known = self.visits.has(visitors)
        spans = self.visits.items.get(self.visits.present(visitors))
        owners, bounds_us = np.tile(spans.owners, 2), np.append(spans.items["start_us"], spans.items["end_us"])
        later = bounds_us > times_us[known][owners]
        return visitors[known][owners[later]], bounds_us[later]

    def erase(self, visitors: Keys) -> Visits:
        """Drop the visitors' visits, and every login that no other visit shows."""
        slots = self.visits.present(visitors)
        old = self.visits.items.get(slots)
        removed = mix_columns(self.visits.keys[slots[old.owners]], old.items["start_us"])
        self.visits.remove(slots)
        shown, accounts = self.visits.items.get(self.visits.slots()).items["account"], self.accounts.slots()
        self.accounts.remove(accounts[~np.isin(self.accounts.keys[accounts], shown)])
        return Visits(np.zeros(0, VISIT), np.zeros(0, object), np.zeros(0, object), removed)

    def has_older(self, day: int) -> bool:
        return bool((self.visits.rows["oldest_end_us"][self.visits.slots()] < day * DAY_US).any())

    def expire(self, first_day: int) -> None:
        slots = self.visits.slots()
        slots = slots[self.visits.rows["oldest_end_us"][slots] < first_day * DAY_US]
        old = self.visits.items.get(slots)
        kept = old.where(old.items["end_us"] >= first_day * DAY_US)
        self.visits.remove(slots[kept.sizes == 0])
        self._store(slots[kept.sizes > 0], Ragged(distinct(kept.bounds), kept.items))
        slots = self.accounts.slots()
        self.accounts.remove(slots[self.accounts.rows["last_day"][slots] < first_day])

    def _store(self, slots: Slots, spans: Ragged) -> None:
        self.visits.items.set(slots, spans)
        self.visits.rows["oldest_end_us"][slots] = spans.items["end_us"][spans.bounds[:-1]]
        self.visits.touch(slots)
        # A login's text must last as long as any visit that shows it, and a visit can end days after its login.
        logins = spans.items[spans.items["account"] != 0]
        self._keep(self.accounts.find(logins["account"]), day_of(logins["end_us"]))

    def _remember(self, accounts: Names, logins: Rows) -> None:
        slots, added = self.accounts.claim(accounts.keys)
        self.accounts.texts[slots[added]] = accounts.texts[added]
        self._keep(self.accounts.find(logins["account"]), day_of(logins["time_us"]))

    def _keep(self, slots: Slots, days: Days) -> None:
        """Keep these logins' texts at least until those days pass the retention."""
        self.accounts.touch(slots[days > self.accounts.rows["last_day"][slots]])
        np.maximum.at(self.accounts.rows["last_day"], slots, days)


@compiled
def _extend(old: Ragged, clicks: Ragged, gap_us: int) -> tuple[Indices, Rows, Mask, Mask]:
    """Merge each visitor's visits and clicks in order of their start.

    Returns the bounds and the items of the new lists of visits, by new visit whether it changed, and by old visit
    whether it became part of one that starts earlier.
    """
    spans = np.zeros(len(old.items) + len(clicks.items), old.items.dtype)
    changed, absorbed = np.zeros(len(spans), np.bool_), np.zeros(len(old.items), np.bool_)
    bounds, size = np.zeros(len(old.bounds), np.int64), 0
    for visitor in range(len(bounds) - 1):
        i, i_end = old.bounds[visitor], old.bounds[visitor + 1]
        j, j_end = clicks.bounds[visitor], clicks.bounds[visitor + 1]
        while i < i_end or j < j_end:
            is_click = i == i_end or (j < j_end and clicks.items[j].time_us < old.items[i].start_us)
            part = spans[size]
            if is_click:
                part.start_us = part.end_us = part.login_us = clicks.items[j].time_us
                part.clicks, part.account = 1, clicks.items[j].account
            else:
                spans[size] = old.items[i]
            if size > bounds[visitor] and part.start_us - spans[size - 1].end_us <= gap_us:
                _absorb(spans[size - 1], part)
                changed[size - 1] = True
                if not is_click:
                    absorbed[i] = True
            else:
                changed[size] = is_click
                size += 1
            i, j = i + (not is_click), j + is_click
        bounds[visitor + 1] = size
    return bounds, spans[:size], changed[:size], absorbed


@compiled
def _absorb(visit: np.record, part: np.record) -> None:
    visit.end_us = max(visit.end_us, part.end_us)
    visit.clicks += part.clicks
    # The latest login stands for the visit, whichever arrived first.
    if part.account and (not visit.account or (part.login_us, part.account) > (visit.login_us, visit.account)):
        visit.login_us, visit.account = part.login_us, part.account
