"""Times as people and spreadsheets spell them. Each is respelled in ISO 8601, and then read like any other."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np

from stitch_core.arrays import Array
from stitch_core.decode.columns import Column, texts
from stitch_core.decode.fields import times
from stitch_core.units import DAY_US, SECOND_US

AMBIGUOUS = -2
DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
_NAMES = "january february march april may june july august september october november december"
MONTHS = {
    spelling: f"{number:02}" for number, name in enumerate(_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}

_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\w+[-./ ]+\w+[-./, ]+\d+)"
    r"(?:(?:,? +(?:at )?|[t:_])(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s?([ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?(?: utc| \(.*\)|\[.*\])?)?"
)
_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)", re.ASCII)
_LONGEST = 100
_EITHER = "either"
# A spreadsheet counts days from 1899. Taken for epoch seconds, its years 2000 to 2099 are a few hours of 1970.
_SERIAL_DAYS, _SERIAL_1970 = (36_526, 73_051), 25_569
# Taken for epoch milliseconds, 20260302040000 is in the year 2612.
_COMPACT_US = (19_700_101_000_000_000, 21_000_101_000_000_000)


def read(column: Column, order: str, *, serial_days: bool) -> tuple[Array, Counter[str]]:
    """As `times.normalise`, or `AMBIGUOUS`; and how many dates proved to have the day first, or the month."""
    times_us = times.normalise(column)
    orders: Counter[str] = Counter()
    if serial_days:
        serial = (times_us >= _SERIAL_DAYS[0] * SECOND_US) & (times_us < _SERIAL_DAYS[1] * SECOND_US)
        times_us[serial] = np.round((times_us[serial] / SECOND_US - _SERIAL_1970) * DAY_US / SECOND_US) * SECOND_US
    odd = np.flatnonzero((times_us == times.UNREADABLE) | ((times_us >= _COMPACT_US[0]) & (times_us < _COMPACT_US[1])))
    if len(odd):
        spelled, found = zip(*(_iso(text, order) for text in texts([column[at] for at in odd], int)), strict=True)
        times_us[odd] = np.where([one == _EITHER for one in found], AMBIGUOUS, times.normalise(list(spelled)))
        orders.update(one for one in found if one in (DAY_FIRST, MONTH_FIRST))
    return times_us, orders


def _iso(text: str, order: str) -> tuple[str, str]:
    """The text as it is, if it is no date that can be read."""
    if len(text) == 14 and text.isdecimal():
        return f"{text[:8]}T{text[8:]}", ""
    moment = _MOMENT.fullmatch(text.strip().lower()) if len(text) <= _LONGEST else None
    if moment is None:
        return text, ""
    written, hour, minute, second, half, sign, zone_hours, zone_minutes = moment.groups("")
    date, found = _date(written, order)
    if not date or (half and not 1 <= int(hour) <= 12):
        return text, found
    if half:
        hour = str(int(hour) % 12 + 12 * half.startswith("p"))
    zone = sign and f"{sign}{zone_hours:0>2}{zone_minutes}"
    return f"{date}T{hour:0>2}:{minute:0>2}:{second or '00'}{zone}", found


@lru_cache(maxsize=4096)
def _date(written: str, order: str) -> tuple[str, str]:
    """The date, if there is just one that it can be, and the order of day and month that it proves."""
    parts = [number or word for number, word in _PARTS.findall(written)]
    if len(parts) != 3:
        return "", ""
    first, second, year = parts
    found = ""
    if len(first) == 4 and first.isdigit():
        year, month, day = parts
    elif first in MONTHS or second in MONTHS:
        month, day = (first, second) if first in MONTHS else (second, first)
    elif first.isdigit() and second.isdigit() and (len(year) == 4 or "-" not in written):  # 26-03-02 may be either
        found = DAY_FIRST if int(first) > 12 else MONTH_FIRST if int(second) > 12 else ""
        # Wherever dates are written with dots, the day comes first.
        order = order or found or (DAY_FIRST if "." in written or int(first) == int(second) else "")
        if not order:
            return "", _EITHER
        day, month = (first, second) if order == DAY_FIRST else (second, first)
    else:
        return "", ""
    return f"{'20' * (len(year) == 2)}{year}-{MONTHS.get(month, month):0>2}-{day:0>2}", found
