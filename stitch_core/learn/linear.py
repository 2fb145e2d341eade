"""A logistic regression on squashed features. With a few hundred labels it adds up weak evidence better than trees."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from stitch_core.base.types import Array
from stitch_core.model.forest import squash

_INVERSE_PENALTY = 0.03
_ROWS_FOR_SCALES = 5000
_LARGEST_LOG_ODDS, _TRUST = 16, 10


class LinearModel(NamedTuple):
    scales: Array
    weights: Array
    offset: float

    def of(self, rows: Array) -> Array:
        read = np.flatnonzero(self.weights)
        return squash(rows.take(read, axis=1) / self.scales[read]) @ self.weights[read] + self.offset  # type: ignore[no-any-return]

    def times(self, factor: float) -> "LinearModel":
        return LinearModel(self.scales, self.weights * factor, self.offset * factor)

    def plus(self, other: "LinearModel") -> "LinearModel":
        """Where both have a weight, they must have the same scale."""
        scales = np.where(self.weights != 0, self.scales, other.scales)
        return LinearModel(scales, self.weights + other.weights, self.offset + other.offset)


def odds_only(width: int, trusted: list[int], weights: list[float] | float) -> LinearModel:
    """A line on the columns of log-odds alone."""
    line = LinearModel(np.full(width, _LARGEST_LOG_ODDS, np.float32), np.zeros(width), 0.0)
    line.weights[trusted] = weights
    return line


def fit_linear(rows: Array, same: Array, counts: Array, trusted: list[int]) -> LinearModel:
    """`counts` is how many pairs each row stands for. `trusted` columns are log-odds: hardly squashed or penalised."""
    sample = rows[:: len(rows) // _ROWS_FOR_SCALES + 1].T
    scales = np.array([np.median(np.abs(own[own != 0])) if own.any() else 1 for own in sample], np.float32)
    scales[trusted] = _LARGEST_LOG_ODDS
    values = squash(rows / scales)
    means, spreads = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    varied, weights = spreads > 1e-6, np.zeros(len(scales))
    spreads[trusted] /= _TRUST
    standard = ((values[:, varied] - means[varied]) / spreads[varied]).astype(np.float32)
    fitted = LogisticRegression(C=_INVERSE_PENALTY / (5 if trusted else 1), max_iter=500).fit(standard, same, counts)
    weights[varied] = fitted.coef_[0] / spreads[varied]
    return LinearModel(scales, weights, float(fitted.intercept_[0] - means @ weights))
