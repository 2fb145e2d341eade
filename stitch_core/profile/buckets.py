"""Adds clicks to a visitor's day buckets.

Adding a click sets bits, and a full bucket keeps its smallest hashes, so the order of clicks changes nothing.
Which hash of an address is smallest depends on a secret key. So a day with too many addresses keeps none: it has
one entry of value 0 in their place.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, mix
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array, Indices, Integers, Mask, Rows, TimesUs
from stitch_core.base.units import HALF_HOUR_US, LAST_DAY
from stitch_core.features.buckets import HALF_HOURS_A_DAY, VALUE_MASK, VERSION_BITS, day_in, kind_of, value_of
from stitch_core.features.geo import LAT_OFFSET, LON_BITS, LON_OFFSET
from stitch_core.features.tokens import Kind

_CLICK_KINDS = Kind.HALF_HOUR + 1
_LIMITS = {Kind.SECTION: 128, Kind.TOPIC: 128, Kind.PAGE: 128, Kind.POINT: 32}
_LIMIT_A_DAY = np.array([_LIMITS.get(Kind(kind), 16) for kind in range(_CLICK_KINDS)])


@compiled
def add_clicks(old: Ragged, old_since_us: TimesUs, clicks: Ragged, since_us: TimesUs) -> tuple[Indices, Rows, Mask]:
    """Merge each visitor's clicks into its buckets.

    Old buckets count from the visitor's `old_since_us` on, and clicks from its `since_us`. Returns the bounds and the
    BUCKET items of the new lists, and by visitor whether its buckets changed.
    """
    buckets = np.empty(len(old.items) + _CLICK_KINDS * len(clicks.items), old.items.dtype)
    bounds, changed = np.zeros(len(old.bounds), np.int64), np.zeros(len(since_us), np.bool_)
    for visitor in range(len(since_us)):
        before = old.items[old.bounds[visitor] : old.bounds[visitor + 1]]
        entries, half_hours = _entries(
            clicks.items[clicks.bounds[visitor] : clicks.bounds[visitor + 1]], since_us[visitor]
        )
        after = buckets[bounds[visitor] :]
        size = _merge(before, entries, half_hours, old_since_us[visitor] // HALF_HOUR_US, after)
        size = _bound(after[:size])
        bounds[visitor + 1] = bounds[visitor] + size
        changed[visitor] = size != len(before)
        for i in range(min(size, len(before))):
            changed[visitor] |= after[i].entry != before[i].entry or after[i].half_hours != before[i].half_hours
    return bounds, buckets[: bounds[-1]], changed


@compiled
def _entries(clicks: Array, since_us: int) -> tuple[Integers, Integers]:
    """The entries that one visitor's clicks show, unsorted and with repeats, and the half hours of each as bits."""
    entries, half_hours = np.empty(_CLICK_KINDS * len(clicks), np.int64), np.empty(_CLICK_KINDS * len(clicks), np.int64)
    latest, size = np.full(_CLICK_KINDS, -1), 0
    for click in clicks:
        if click.time_us < since_us:
            continue
        day, half_hour = divmod(click.time_us // HALF_HOUR_US, HALF_HOURS_A_DAY)
        agent = np.int64(click.agent) << VERSION_BITS | click.version
        placed = click.lat != 0 or click.lon != 0
        point = (click.lat + LAT_OFFSET) << LON_BITS | (click.lon + LON_OFFSET) if placed else 0
        values = (  # in the order of Kind
            np.int64(click.ip), np.int64(click.network), agent, np.int64(click.browser), np.int64(click.device),
            np.int64(click.section), np.int64(click.topic), np.int64(click.page), point, np.int64(1),
        )  # fmt: skip
        for kind in range(_CLICK_KINDS):
            if values[kind]:
                entry = (kind - 8) << 60 | (values[kind] & VALUE_MASK) << 16 | min(day, LAST_DAY)
                # Most values repeat from click to click, and need not be sorted again.
                if latest[kind] < 0 or entries[latest[kind]] != entry:
                    entries[size], half_hours[size], latest[kind] = entry, 0, size
                    size += 1
                half_hours[latest[kind]] |= 1 << half_hour
    return entries[:size], half_hours[:size]


@compiled
def _merge(before: Array, entries: Integers, half_hours: Integers, first_half_hour: int, after: Array) -> int:
    """Write old buckets, from `first_half_hour` on, and new entries to `after` in order. Returns how many it wrote."""
    order = np.argsort(entries)
    i = j = size = 0
    while i < len(before) or j < len(order):
        if j == len(order) or (i < len(before) and before[i].entry <= entries[order[j]]):
            entry = before[i].entry
            too_early = min(max(first_half_hour - day_in(entry) * HALF_HOURS_A_DAY, 0), HALF_HOURS_A_DAY)
            bits = before[i].half_hours >> too_early << too_early
            i += 1
        else:
            entry, bits = entries[order[j]], half_hours[order[j]]
            j += 1
        if size and after[size - 1].entry == entry:
            after[size - 1].half_hours |= bits
        elif bits:
            after[size].entry, after[size].half_hours = entry, bits
            size += 1
    return size


@compiled
def _bound(buckets: Array) -> int:
    """Drop, in place, what each kind holds on a day past its limit. Gives the new length."""
    start = size = 0
    while start < len(buckets):
        kind, end = kind_of(buckets[start].entry), start
        while end < len(buckets) and kind_of(buckets[end].entry) == kind:
            end += 1
        if kind <= Kind.NETWORK.value:
            if end - start > _LIMIT_A_DAY[kind] or not value_of(buckets[start].entry):
                _blank_full_days(buckets[start:end], _LIMIT_A_DAY[kind])
        elif end - start > _LIMIT_A_DAY[kind]:
            _clear_excess(buckets[start:end], _LIMIT_A_DAY[kind])
        for i in range(start, end):
            if buckets[i].half_hours:
                buckets[size] = buckets[i]
                size += 1
        start = end
    return size


@compiled
def _blank_full_days(buckets: Array, limit: int) -> None:
    """Replace the addresses of each day that has more than `limit` with one entry of value 0."""
    entries = np.empty(len(buckets), np.int64)
    for i in range(len(buckets)):
        entries[i] = day_in(buckets[i].entry) << 32 | i
    order, start = np.argsort(entries), 0
    while start < len(order):
        first, end = buckets[order[start]], start + 1
        while end < len(order) and day_in(buckets[order[end]].entry) == day_in(first.entry):
            end += 1
        if end - start > limit or not value_of(first.entry):
            first.entry &= ~(VALUE_MASK << 16)
            for i in order[start + 1 : end]:
                first.half_hours |= buckets[i].half_hours
                buckets[i].half_hours = 0
        start = end
    for i in range(len(buckets)):
        entries[i] = buckets[i].entry
    before = buckets.copy()
    for i, old in enumerate(np.argsort(entries)):
        buckets[i] = before[old]


@compiled
def _clear_excess(buckets: Array, limit: int) -> None:
    """Empty all but the `limit` buckets of each day whose values have the smallest hashes."""
    ranks = np.empty(len(buckets), np.int64)
    for i in range(len(buckets)):
        entry = buckets[i].entry
        ranks[i] = day_in(entry) << 46 | np.int64(mix(0, value_of(entry)) >> np.uint64(18))
    day = count = -1
    for i in np.argsort(ranks):
        count = count + 1 if day_in(buckets[i].entry) == day else 1
        day = day_in(buckets[i].entry)
        if count > limit:
            buckets[i].half_hours = 0
