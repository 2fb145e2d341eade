"""How much of a sweep one step of the graph may do."""

from collections.abc import Callable

Timer = Callable[[], float]  # gives seconds
SWEEP_S = 0.75  # for each sweep in a step


class Allowance:
    """So many rows. With a `timer`, only those that fit into `most_s` at the pace so far, as a disk can be slow."""

    def __init__(self, rows: int, timer: Timer | None, most_s: float) -> None:
        self.left, self._rows, self._timer, self._most_s = rows, rows, timer, most_s
        self._spent, self._spent_s, self._begun_s = 0, 0.0, 0.0

    def begin(self) -> None:
        """Call it before each part of the work, and `spend` after it."""
        self._begun_s = self._timer() if self._timer else 0

    def spend(self, rows: int) -> None:
        self._spent += rows
        self.left = self._rows - self._spent
        if self._timer:
            self._spent_s += max(self._timer() - self._begun_s, 1e-6)
            self.left = min(self.left, int(self._spent * (self._most_s / self._spent_s - 1)))
