"""Notices work that makes no progress, and keeps the reason."""

import time
from dataclasses import dataclass

FAILING_S = 60  # longer than Kafka takes to replace a broker
SLOW_S = 300  # longer than a first step takes to compile


@dataclass
class _Wait:
    since_s: float
    reason: str
    patience_s: float


class StallTracker:
    """For each task or other part of the worker, by name: since when it has made no progress, and why."""

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}

    def waiting(self, name: str, reason: str) -> None:
        """Note that `name` has work, and may just be slow. If it has failed before, that stays the reason."""
        wait = self._waits.setdefault(name, _Wait(time.monotonic(), reason, SLOW_S))
        if wait.patience_s == SLOW_S:
            wait.reason = reason

    def failing(self, name: str, reason: str, patience_s: float = FAILING_S) -> None:
        """Note an error. It is reported once `name` has made no progress for `patience_s`."""
        since_s = self._waits[name].since_s if name in self._waits else time.monotonic()
        self._waits[name] = _Wait(since_s, reason, patience_s)

    def moved(self, name: str) -> None:
        """Note that `name` has made progress, or has nothing to do."""
        self._waits.pop(name, None)

    def reasons(self) -> dict[str, str]:
        """Return the reason for each part that has been stalled for too long. It is safe to call from any thread."""
        return {
            name: wait.reason
            for name, wait in self._waits.copy().items()
            if time.monotonic() - wait.since_s > wait.patience_s
        }
