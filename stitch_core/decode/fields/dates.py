"""Times as people and spreadsheets write them. Each is rewritten in ISO 8601, and then parsed by `times`."""

import re
from collections import Counter
from functools import lru_cache
from itertools import repeat
from operator import itemgetter

import numpy as np

from stitch_core.base.types import TimesUs
from stitch_core.base.units import DAY_US, SECOND_US
from stitch_core.decode.columns import RawColumn, taken, texts
from stitch_core.decode.fields import times

AMBIGUOUS = -2
DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
_NAMES = "january february march april may june july august september october november december"
MONTHS = {
    spelling: f"{number:02}" for number, name in enumerate(_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}

_DAY = re.compile(r"\s*+(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\w+[-./ ]+\w+[-./, ]+\d+)")
_TIME_OF_DAY = re.compile(
    r"(?:(?:,? +(?:at |@ )?|[t:_])(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s?([ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?(?: utc| \(.*\)|\[.*\])?)?\s*+"
)
# As `date` and C's `ctime` write it.
_YEAR_LAST = re.compile(r"^(\w{3} \w{3} +\d\d?) (\d\d:.*) (\d{4})$")
_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)", re.ASCII)
_LONGEST = 100
_EITHER = "either"
# A spreadsheet counts days from 1899. Taken for epoch seconds, its years 2000 to 2099 are a few hours of 1970.
_SERIAL_DAYS, _SERIAL_1970 = (36_526, 73_051), 25_569
# Taken for epoch milliseconds, 20260302040000 is in the year 2612.
_COMPACT_US = (19_700_101_000_000_000, 21_000_101_000_000_000)


def read(column: RawColumn, order: str, *, serial_days: bool) -> tuple[TimesUs, Counter[str]]:
    """Parse a column of times in any known form.

    `order` is `DAY_FIRST`, `MONTH_FIRST` or empty. With `serial_days`, small numbers are a spreadsheet's day numbers.

    Returns the times, and how many dates could only be day-first or only month-first. A time is as from
    `times.normalise`, or `AMBIGUOUS` if its date could be in either order.
    """
    times_us = times.normalise(column)
    orders: Counter[str] = Counter()
    if serial_days:
        serial = (times_us >= _SERIAL_DAYS[0] * SECOND_US) & (times_us < _SERIAL_DAYS[1] * SECOND_US)
        times_us[serial] = np.round((times_us[serial] / SECOND_US - _SERIAL_1970) * DAY_US / SECOND_US) * SECOND_US
    retry = np.flatnonzero(
        (times_us == times.UNREADABLE) | ((times_us >= _COMPACT_US[0]) & (times_us < _COMPACT_US[1]))
    )
    if len(retry):
        pairs = list(map(_iso, texts(taken(column, retry), int), repeat(order)))
        iso_texts, proved_orders = (list(map(itemgetter(at), pairs)) for at in (0, 1))
        times_us[retry] = times.normalise(iso_texts)
        if _EITHER in proved_orders:
            times_us[retry[np.array(proved_orders) == _EITHER]] = AMBIGUOUS
        orders.update(filter((DAY_FIRST, MONTH_FIRST).__contains__, proved_orders))
    return times_us, orders


def _iso(text: str, order: str) -> tuple[str, str]:
    """The text in ISO 8601, or unchanged if it is no readable date, and the order that `_date` found."""
    if len(text) > _LONGEST:
        return text, ""
    # Most dates end at the first space, and then the date and the time of day are both likely to be cached.
    end, date, proved_order = _leading_date(text.partition(" ")[0], order)
    if not end:
        if len(text) == 14 and text.isdecimal():
            return f"{text[:8]}T{text[8:]}", ""
        text = _YEAR_LAST.sub(r"\1 \3 \2", text[1:-1] if text.startswith("[") else text)
        end, date, proved_order = _leading_date(text, order)
    if not (end and (clock := _time_of_day(text[end:]))):
        return text, ""
    return date + clock if date else text, proved_order


@lru_cache(maxsize=4096)
def _leading_date(text: str, order: str) -> tuple[int, str, str]:
    """Where the date at the start of a text ends, or 0 without one, followed by the two results of `_date`."""
    day = _DAY.match(text.lower())
    return (day.end(), *_date(day[1], order)) if day else (0, "", "")


@lru_cache(maxsize=1 << 17)  # more than a day has seconds
def _time_of_day(written: str) -> str:
    """The text after a date, as an ISO 8601 time with its zone. Empty if the text is no time of day."""
    if not (clock := _TIME_OF_DAY.fullmatch(written.lower())):
        return ""
    hour, minute, second, am_or_pm, sign, zone_hours, zone_minutes = clock.groups("")
    if am_or_pm:
        if not 1 <= int(hour) <= 12:
            return ""
        hour = str(int(hour) % 12 + 12 * am_or_pm.startswith("p"))
    zone = sign and f"{sign}{zone_hours:0>2}{zone_minutes}"
    return f"T{hour:0>2}:{minute:0>2}:{second or '00'}{zone}"


@lru_cache(maxsize=4096)
def _date(written: str, order: str) -> tuple[str, str]:
    """The date as YYYY-MM-DD, and the order of day and month if its numbers allow only one.

    The date is empty if it is unreadable or ambiguous. If it is ambiguous, the order is `_EITHER`.
    """
    parts = [number or word for number, word in _PARTS.findall(written)]
    if len(parts) != 3:
        return "", ""
    first, second, year = parts
    proved_order = ""
    if len(first) == 4 and first.isdigit():
        year, month, day = parts
    elif first in MONTHS or second in MONTHS:
        month, day = (first, second) if first in MONTHS else (second, first)
    elif first.isdigit() and second.isdigit() and (len(year) == 4 or "-" not in written):  # 26-03-02 may be either
        proved_order = DAY_FIRST if int(first) > 12 else MONTH_FIRST if int(second) > 12 else ""
        # Wherever dates are written with dots, the day comes first.
        order = order or proved_order or (DAY_FIRST if "." in written or int(first) == int(second) else "")
        if not order:
            return "", _EITHER
        day, month = (first, second) if order == DAY_FIRST else (second, first)
    else:
        return "", ""
    return f"{'20' * (len(year) == 2)}{year}-{MONTHS.get(month, month):0>2}-{day:0>2}", proved_order
