"""The work of the streaming peers: one visitor's visits and profile, a click at a time.

It is less than our first two stages do. No duplicate is dropped, no field is checked, no day expires, and nothing is
written but the state's changelog.
"""

from datetime import datetime
from typing import Any

from benchmarks.meter import Meter

Json = dict[str, Any]
_GAP_MS = 30 * 60_000
_MOST_VALUES = {"ip": 16, "user_agent": 16, "place": 32, "url": 32, "user_id": 2}


class Visitors:
    """Its meter starts with the first click, so joining the group is off the clock."""

    def __init__(self) -> None:
        self.clicks = self.visits = 0
        self.meter: Meter | None = None

    def key(self, click: Json) -> str:
        self.meter = self.meter or Meter()
        return str(click["visitor_id"])

    def fold(self, state: Json | None, click: Json) -> Json:
        state = state or {"visits": [], **{field: [] for field in _MOST_VALUES}}
        self.clicks += 1
        self.visits += _extend(state["visits"], round(1000 * datetime.fromisoformat(click["timestamp"]).timestamp()))
        click["place"] = [click["lat"], click["lon"]] if "lat" in click else None
        for field, most in _MOST_VALUES.items():
            if (value := click.get(field)) and len(seen := state[field]) < most and value not in seen:
                seen.append(value)
        return state


def _extend(visits: list[list[int]], time_ms: int) -> int:
    """Visits are start, end and clicks, in order. Gives the change in their number: a late click can join two."""
    end = len(visits)
    while end and visits[end - 1][0] - time_ms > _GAP_MS:
        end -= 1
    start, visit = end, [time_ms, time_ms, 1]
    while start and time_ms - visits[start - 1][1] <= _GAP_MS:
        start -= 1
        first_ms, last_ms, clicks = visits[start]
        visit = [min(first_ms, visit[0]), max(last_ms, visit[1]), clicks + visit[2]]
    visits[start:end] = [visit]
    return 1 - (end - start)
