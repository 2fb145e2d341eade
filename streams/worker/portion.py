"""How much input a task takes into one step."""

_AIM_S = 1.5  # for a step with its commit. Now and then one takes nearly three times as long as the last.
_LEAST_SHARE, _GROWTH = 1 / 8, 1.2


class Portion:
    """Up to `most_bytes`, and less while steps of that size take too long, as on a large site or a busy machine."""

    def __init__(self, most_bytes: int) -> None:
        self.bytes = self._most_bytes = most_bytes

    def follow(self, step_s: float) -> None:
        """Take note of how long a step with input took."""
        wanted = self.bytes * min(_AIM_S / max(step_s, 1e-3), _GROWTH)
        self.bytes = int(min(max(wanted, _LEAST_SHARE * self._most_bytes), self._most_bytes))
