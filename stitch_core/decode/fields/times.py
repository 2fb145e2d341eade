"""Timestamps to microseconds since 1970. Nearly every one is distinct, so a compiled loop reads their bytes."""

import numpy as np

from stitch_core.base.compiling import compiled
from stitch_core.base.types import Bytes, TimesUs
from stitch_core.base.units import SECOND_US
from stitch_core.decode.columns import Column, texts

ABSENT = 0
UNREADABLE = -1

_YEAR_10000_US = 253_402_300_800 * SECOND_US
# An epoch's size gives its unit: 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
_MOST_SECONDS = 10**11
_MOST_MILLISECONDS = 10**14
_MOST_DIGITS = 18

_END, _SPACE, _PLUS, _COMMA, _DASH, _DOT, _SLASH, _ZERO, _NINE, _COLON = b"\n +,-./09:"
_C, _T, _U, _Z = b"CTUZ"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def normalise(column: Column) -> TimesUs:
    """Parse ISO 8601 times and epoch numbers. Each result is a time above 0, `ABSENT` or `UNREADABLE`."""
    values = texts(column, int)
    lines = "\n".join([*values, ""])
    if lines.count("\n") != len(values):
        lines = "".join([value.replace("\n", " ") + "\n" for value in values])
    return _read_lines(np.frombuffer(lines.encode().upper(), np.uint8), len(values))


# No reader below steps over the `_END` that closes each value, which keeps them all inside `text`.
@compiled
def _read_lines(text: Bytes, count: int) -> TimesUs:
    times_us = np.full(count, ABSENT, np.int64)
    at = 0
    for i in range(count):
        at = _skip_blanks(text, at)
        if text[at] != _END:
            time_us = _iso(text, at)
            if time_us == UNREADABLE:
                time_us = _epoch(text, at)
            times_us[i] = time_us if 0 < time_us < _YEAR_10000_US else UNREADABLE
        while text[at] != _END:
            at += 1
        at += 1
    return times_us


@compiled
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


@compiled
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


@compiled
def _days_before(year: int, month: int) -> int:
    """Days from 1970 to the first of a month. Month 13 is the next January."""
    last = year if month > 2 else year - 1
    leap_days = last // 4 - last // 100 + last // 400 - 477  # 477 of them came before 1970
    return 365 * (year - 1970) + leap_days + int(_DAYS_BEFORE_MONTH[month - 1])


@compiled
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


@compiled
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


@compiled
def _digits(text: Bytes, at: int, count: int) -> tuple[int, int]:
    """The number in exactly `count` digits, or -1, and where it ends."""
    number = 0
    for i in range(at, at + count):
        if not _ZERO <= text[i] <= _NINE:
            return -1, at
        number = 10 * number + text[i] - _ZERO
    return number, at + count


@compiled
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


@compiled
def _skip_blanks(text: Bytes, at: int) -> int:
    while text[at] != _END and 0 < text[at] <= _SPACE:
        at += 1
    return at
