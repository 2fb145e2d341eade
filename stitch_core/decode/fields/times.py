"""Timestamps to microseconds since 1970. Nearly every one is distinct, so a compiled loop reads their bytes."""

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Counts, Indices, TimesUs
from stitch_core.base.units import SECOND_US
from stitch_core.decode.columns import RawColumn, text_column

ABSENT = 0
UNREADABLE = -1

_YEAR_10000_US = 253_402_300_800 * SECOND_US
# An epoch's size gives its unit: 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
_MOST_SECONDS = 10**11
_MOST_MILLISECONDS = 10**14
_MOST_DIGITS = 18

_END, _SPACE, _PLUS, _COMMA, _DASH, _DOT, _SLASH, _ZERO, _NINE, _COLON = b"\n +,-./09:"
_C, _T, _U, _Z, _SMALL_A, _SMALL_Z = b"CTUZaz"
_TO_UPPER = 32
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def normalise(column: RawColumn) -> TimesUs:
    """Parse ISO 8601 times and epoch numbers. Each result is a time above 0, `ABSENT` or `UNREADABLE`."""
    values = text_column(column, int)
    return _read_all(values.text, values.starts, values.sizes, np.empty(values.sizes.max(initial=0) + 1, np.uint8))


@compiled
def _read_all(source: Bytes, starts: Indices, sizes: Counts, text: Bytes) -> TimesUs:
    """Each value is copied to `text` in upper case, and closed with an `_END`, which no reader below steps over."""
    times_us = np.full(len(sizes), ABSENT, np.int64)
    for row in range(len(sizes)):
        size = max(sizes[row], 0)
        for at in range(size):
            byte = source[np.uint64(starts[row] + at)]
            text[at] = _SPACE if byte == _END else byte - _TO_UPPER if _SMALL_A <= byte <= _SMALL_Z else byte
        text[size] = _END
        at = _skip_blanks(text, 0)
        if text[at] != _END:
            time_us = _iso(text, at)
            if time_us == UNREADABLE:
                time_us = _epoch(text, at)
            times_us[row] = time_us if 0 < time_us < _YEAR_10000_US else UNREADABLE
    return times_us


@lean
def _epoch(text: Bytes, at: int) -> int:
    whole, start = 0, at
    while _ZERO <= text[at] <= _NINE and at - start < _MOST_DIGITS:
        whole = 10 * whole + text[at] - _ZERO
        at += 1
    millionths, at = _fraction(text, at)
    if text[_skip_blanks(text, at)] != _END:
        return UNREADABLE
    unit_us = SECOND_US if whole < _MOST_SECONDS else 1000 if whole < _MOST_MILLISECONDS else 1
    return whole * unit_us + millionths * unit_us // SECOND_US


@lean
def _iso(text: Bytes, at: int) -> int:
    year, at = _digits(text, at, 4)
    month, at = _digits(text, at + (text[at] == _DASH or text[at] == _SLASH), 2)
    day, at = _digits(text, at + (text[at] == _DASH or text[at] == _SLASH), 2)
    if year < 1969 or not 1 <= month <= 12 or not 1 <= day <= _days_before(year, month + 1) - _days_before(year, month):
        return UNREADABLE
    clock_us = 0
    if text[_skip_blanks(text, at)] != _END:
        if text[at] != _T and text[at] != _SPACE:
            return UNREADABLE
        clock_us, at = _clock(text, at + 1)
    offset_s, at = _zone(text, _skip_blanks(text, at))
    if clock_us < 0 or text[_skip_blanks(text, at)] != _END:
        return UNREADABLE
    return ((_days_before(year, month) + day - 1) * 86_400 - offset_s) * SECOND_US + clock_us


@lean
def _days_before(year: int, month: int) -> int:
    """Days from 1970 to the first of a month. Month 13 is the next January."""
    last = year if month > 2 else year - 1
    leap_days = last // 4 - last // 100 + last // 400 - 477  # 477 of them came before 1970
    return 365 * (year - 1970) + leap_days + int(_DAYS_BEFORE_MONTH[month - 1])


@lean
def _clock(text: Bytes, at: int) -> tuple[int, int]:
    """Microseconds since midnight, or `UNREADABLE`, and where the time of day ends."""
    hour, at = _digits(text, at, 2)
    minute, at = _digits(text, at + (text[at] == _COLON), 2)
    second = millionths = 0
    if _ZERO <= text[at] <= _COLON:
        second, at = _digits(text, at + (text[at] == _COLON), 2)
        millionths, at = _fraction(text, at)
    # A leap second is 60, and the end of a day 24:00.
    clock_s = 3600 * hour + 60 * minute + second
    if hour < 0 or not 0 <= minute <= 59 or not 0 <= second <= 60 or clock_s > 86_400:
        return UNREADABLE, at
    return clock_s * SECOND_US + millionths, at


@lean
def _zone(text: Bytes, at: int) -> tuple[int, int]:
    """Seconds east of UTC, and where the zone ends. Without a valid zone, 0 and `at`."""
    if text[at] == _Z:
        return 0, at + 1
    if text[at] == _U and text[at + 1] == _T and text[at + 2] == _C:
        return 0, at + 3
    if text[at] != _PLUS and text[at] != _DASH:
        return 0, at
    hours, end = _digits(text, at + 1, 2)
    minutes = 0
    if _ZERO <= text[end] <= _COLON:
        minutes, end = _digits(text, end + (text[end] == _COLON), 2)
    if not 0 <= hours <= 23 or not 0 <= minutes <= 59:
        return 0, at
    return (3600 * hours + 60 * minutes) * (1 if text[at] == _PLUS else -1), end


@lean
def _digits(text: Bytes, at: int, count: int) -> tuple[int, int]:
    """The number in exactly `count` digits, or -1, and where it ends."""
    number = 0
    for i in range(at, at + count):
        if not _ZERO <= text[i] <= _NINE:
            return -1, at
        number = 10 * number + text[i] - _ZERO
    return number, at + count


@lean
def _fraction(text: Bytes, at: int) -> tuple[int, int]:
    """The millionths in a decimal fraction, if one starts here, and where it ends."""
    millionths, weight = 0, 100_000
    if text[at] == _DOT or text[at] == _COMMA:
        at += 1
        while _ZERO <= text[at] <= _NINE:
            millionths += weight * (text[at] - _ZERO)
            weight //= 10
            at += 1
    return millionths, at


@lean
def _skip_blanks(text: Bytes, at: int) -> int:
    while text[at] != _END and 0 < text[at] <= _SPACE:
        at += 1
    return at
