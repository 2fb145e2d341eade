"""Moves the window and the retention over all of a profile partition's tables, and paces their sweeps."""

from stitch_core.settings import Settings
from stitch_core.state.day_index import DayIndex

ROWS_A_SWEEP = 4096  # of each index


class Expiry:
    """Nothing expires except when the clock moves, so shorter settings take effect at its next move."""

    def __init__(self, settings: Settings, window: list[DayIndex], retention: list[DayIndex]) -> None:
        self._days_kept = dict.fromkeys(window, settings.window_days) | dict.fromkeys(
            retention, settings.retention_days
        )

    @property
    def is_owed(self) -> bool:
        return any(index.owes_sweep for index in self._days_kept)

    def restore(self, clock_day: int) -> None:
        """Longer settings take effect at once."""
        for index, days in self._days_kept.items():
            index.first_day = min(index.first_day, clock_day - days)

    def move_to(self, clock_day: int) -> None:
        for index, days in self._days_kept.items():
            index.first_day = clock_day - days

    def may_hold_before(self, day: int) -> bool:
        return any(index.has_listed_before(day) for index in self._days_kept)

    def sweep(self, clicks: int = 0) -> None:
        """Do one step's share. A step with more `clicks` does more, so that the sweep keeps up with a backlog."""
        for index in self._days_kept:
            index.sweep(ROWS_A_SWEEP + clicks)
