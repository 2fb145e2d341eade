"""Whether a task is working off a backlog, where throughput matters more than the delay of one click."""

from dataclasses import dataclass

_BEHIND_S, _FAR_BEHIND_S = 2, 10  # by the age of the input
_LIVE_S = 5  # for so long after a live click, more are expected
_PROFILES_A_SECOND, _MOST_PATIENCE_S = 5000, 60


@dataclass
class Backlog:
    """A task counts as behind until it has read something, so work that holds the input, like an upgrade, comes first.

    Once match is no longer `is_far_behind`, it scores all that it has put off, and the next day waits for that. On a
    large site this takes many minutes. So the more is owed, the longer the input must pause for a backlog to be over.
    """

    is_behind: bool = True
    is_far_behind: bool = False
    _until_s: float = 0.0
    _live_until_s: float = 0.0

    def is_live(self, now_s: float) -> bool:
        return now_s < self._live_until_s

    def read_clicks(self, age_s: float, owed_work: int, now_s: float) -> None:
        self.is_behind, self.is_far_behind = age_s >= _BEHIND_S, age_s >= _FAR_BEHIND_S
        self._live_until_s = 0 if self.is_far_behind else now_s + _LIVE_S
        self._until_s = now_s + min(1 + owed_work / _PROFILES_A_SECOND, _MOST_PATIENCE_S)

    def end_reading(self, now_s: float, *, has_more: bool) -> None:
        """Also after a read that gave nothing, or no whole message."""
        self.is_far_behind &= has_more or now_s < self._until_s
