"""Numbers as the report writes them."""

from stitch_core.evaluate.backtest.findings import Share

NOTHING = "n/a"
_UNITS_S = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def percent(share: float | None) -> str:
    """Whole percents, but a decimal near either end, where rounding would hide what matters."""
    if share is None:
        return NOTHING
    return f"{share:.1%}" if 0 < share < 0.095 or 0.985 < share < 1 else f"{share:.0%}"


def interval(share: Share) -> str:
    return f"{percent(share.low)} to {percent(share.high)}"


def duration(seconds: float) -> str:
    unit = next((unit for unit, length in _UNITS_S.items() if seconds >= 2 * length or seconds == length), "second")
    count = round(seconds / _UNITS_S[unit])
    return f"{count} {unit}{'' if count == 1 else 's'}"
