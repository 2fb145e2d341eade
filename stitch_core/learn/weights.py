"""Learns rule weights: those under which a pair's own evidence best predicts its label."""

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

from stitch_core.arrays import Array
from stitch_core.infer.solver import unaided_truth
from stitch_core.learn.tuning import Scored
from stitch_core.rules import Rules, ground

_LEAST_WEIGHT = 0.002


def fit_weights(rules: Rules, windows: list[Scored]) -> Rules:
    """Minimise the squared error of the truth values, over the pairs in which both sides logged in."""
    predicates, same, counts = map(np.concatenate, zip(*(window.labels() for window in windows), strict=True))
    hinges = ground(rules, predicates)

    def error(weights: Array) -> float:
        truth = unaided_truth(hinges._replace(weights=weights[1:].copy()), weights[0])
        return float(np.average((truth - same) ** 2, weights=counts))

    start = np.array([rules.prior, *hinges.weights])
    unit = error(start) or 1.0
    bounds = [(_LEAST_WEIGHT, 1), *[(0, 1)] * len(rules.evidence)]
    weights = minimize(lambda w: error(w) / unit, start, bounds=bounds, options={"eps": 1e-5, "maxiter": 40}).x
    # Only the ratios matter here. The scale is fixed so that the weight of transitivity means the same everywhere.
    prior, *learned = (weights / weights.max()).round(4).tolist()
    kept = [replace(rule, weight=w) for rule, w in zip(rules.evidence, learned, strict=True) if w >= _LEAST_WEIGHT]
    return replace(rules, evidence=tuple(kept), prior=prior)
