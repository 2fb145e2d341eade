"""The site's age: how many days of evidence the window holds.

On a site's first day a carrier's address has only a few visitors, and looks like a home's. So a model must know how
long the crowds have had to fill up. The age is a function of the present profiles, and is not stored.
"""

from collections import Counter

import numpy as np

from stitch_core.base.types import Rows

# Days are rounded down to one of these, since each step rescores every pair.
AGE_STEPS = (0.0, 0.75, 1.5, 2.5, 3.5, 5.5, 8.5, 12.5, 20.5)
_HALF_HOURS_A_PART, _PARTS_A_DAY = 12, 4
_OUTLIER_SHARE = 0.01  # this share of the visitors at either end may have a wrong clock


class SiteAge:
    """Counts when visitors were first and last seen, by quarter of a day."""

    def __init__(self) -> None:
        self._ends: Counter[int] = Counter()

    def count(self, traits: Rows, sign: int) -> None:
        """Add profiles with these TRAITS to the counts if `sign` is 1, or take them out if it is -1."""
        ends = np.append(traits["first_half_hour"], traits["last_half_hour"]) // _HALF_HOURS_A_PART
        parts, counts = np.unique(ends, return_counts=True)
        self._ends += Counter(dict(zip(parts.tolist(), (sign * counts).tolist(), strict=True)))

    @property
    def visitors(self) -> int:
        return self._ends.total() // 2

    @property
    def days(self) -> float:
        """The age, rounded down to one of AGE_STEPS. A gap without visitors counts as one day at most."""
        if not self._ends:
            return AGE_STEPS[0]
        parts, counts = np.array(sorted(self._ends.items())).T
        shares = np.cumsum(counts) / counts.sum()
        parts = parts[np.searchsorted(shares, _OUTLIER_SHARE / 2) : np.searchsorted(shares, 1 - _OUTLIER_SHARE / 2) + 1]
        days = (1 + np.minimum(np.diff(parts), _PARTS_A_DAY).sum()) / _PARTS_A_DAY
        return max(step for step in AGE_STEPS if step <= days)
