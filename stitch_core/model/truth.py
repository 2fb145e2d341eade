"""The truth value of a pair: how far the model's rules believe, from its own evidence alone, that it is one person."""

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array
from stitch_core.model.model import Model
from stitch_core.model.rules import Hinges, ground

# `pressure` is the signed sum of a pair's triangles' multipliers, and `give` the most that its truth moves for a unit
# of that, which is 0 for a fixed pair. Between the knees `low` and `high`, truth is rest - gain * pressure.
PAIR_SOLUTION = np.dtype(
    [(name, "f8") for name in ("truth", "pressure", "give", "rest", "gain", "low", "high")] + [("pressed_in", "i8")]
)


@lean
def hinge_slope(hinges: Hinges, pair: int, x: float) -> tuple[float, float]:
    """The first and second derivatives of the pair's hinges, just above x."""
    first = second = 0.0
    for rule in range(len(hinges.weights)):
        knee, sign, weight = hinges.knees[pair, rule], hinges.signs[rule], hinges.weights[rule]
        if (x >= knee) == (sign > 0):
            first += 2 * weight * (x - knee) if hinges.squared[rule] else sign * weight
            second += 2 * weight * hinges.squared[rule]
    return first, second


@lean
def minimise_pair(hinges: Hinges, pair: int, prior: float, pressure: float, found: np.record) -> None:
    """argmin over [0, 1] of prior * x² + hinges + pressure * x. Between two knees the derivative is a line."""
    low, high = 0.0, 1.0
    for rule in range(len(hinges.weights)):
        knee = hinges.knees[pair, rule]
        if low < knee < high:
            if hinge_slope(hinges, pair, knee)[0] + 2 * prior * knee + pressure >= 0:
                high = knee
            else:
                low = knee
    first, second = hinge_slope(hinges, pair, low)
    found.gain = 1 / (second + 2 * prior)
    found.rest, found.low, found.high = low - (first + 2 * prior * low) * found.gain, low, high
    found.truth = min(max(found.rest - found.gain * pressure, low), high)


@compiled
def unaided_truth(hinges: Hinges, prior: float) -> Array:
    """Each pair's truth value without transitivity."""
    truth, found = np.empty(len(hinges.knees)), np.empty(1, PAIR_SOLUTION)
    for pair in range(len(truth)):
        minimise_pair(hinges, pair, prior, 0.0, found[0])
        truth[pair] = found[0].truth
    return truth


# The graph never hears of a pair whose own evidence gives it less than this.
TRUTH_FLOOR = 0.03


def pair_truth(model: Model, predicates: Array) -> Array:
    return unaided_truth(ground(model.rules, predicates), model.rules.prior)


def matter(model: Model, predicates: Array) -> Array:
    return pair_truth(model, predicates) >= TRUTH_FLOOR
