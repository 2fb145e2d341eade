"""Learns the rule weights and k under which a pair's own evidence best predicts its label.

k is the model's `closeness_a_km`, which turns a distance into the predicate Close.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

from stitch_core.base.types import Floats, Mask, Predicates
from stitch_core.learn.tuning import ScoredWindow
from stitch_core.match.score import with_closeness
from stitch_core.model.model import Model
from stitch_core.model.rules import Rules, ground
from stitch_core.model.truth import unaided_truth

_LEAST_WEIGHT = 0.002
_CLOSENESS_A_KM = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


class Labels(NamedTuple):
    """Labelled pairs: their predicates, and whether both sides used one account."""

    predicates: Predicates
    same: Mask
    counts: Floats  # how many pairs each stands for


def fit_weights(rules: Rules, windows: list[ScoredWindow]) -> Rules:
    """Fit the weights to the pairs in which both sides logged in. Rules that get almost no weight are dropped."""
    _, rules = _fit(rules, Labels(*map(np.concatenate, zip(*(window.labels() for window in windows), strict=True))))
    return replace(rules, evidence=tuple(rule for rule in rules.evidence if rule.weight >= _LEAST_WEIGHT))


def weigh_rules(model: Model, windows: list[ScoredWindow]) -> tuple[Model, list[ScoredWindow]]:
    """The default for `TrainingPlan.weigh`: fit the weights of the model's rules, and leave the pairs alone."""
    return replace(model, rules=fit_weights(model.rules, windows)), windows


def fit_rules(model: Model, labels: Labels, km: Floats) -> Model:
    """The model with fitted weights, and with the k that best turns the pairs' distances into Close."""
    fits = {
        k: _fit(model.rules, labels._replace(predicates=with_closeness(labels.predicates, km, k)))
        for k in (_CLOSENESS_A_KM if "Close" in model.rules.predicates else (model.closeness_a_km,))
    }
    best = min(fits, key=lambda k: fits[k][0])
    return replace(model, rules=fits[best][1], closeness_a_km=best)


def _fit(rules: Rules, labels: Labels) -> tuple[float, Rules]:
    """Minimise the squared error between truth values and labels. Returns that error, and the rules that reach it."""
    hinges, shares = ground(rules, labels.predicates), labels.counts / labels.counts.sum()

    def error(weights: Floats) -> float:
        truth = unaided_truth(hinges._replace(weights=weights[1:].copy()), weights[0])
        return float((truth - labels.same) ** 2 @ shares)

    given = np.array([rules.prior, *hinges.weights])
    starts, bounds = [given / given.max()], [(_LEAST_WEIGHT, 1), *[(0, 1)] * len(rules.evidence)]
    if not hinges.squared.all():
        # With linear hinges a truth value jumps between extremes, which leaves the optimiser no slope to follow. A
        # strong prior smooths the jump, so the search also starts from one.
        starts.append(np.append(1, np.where(hinges.signs < 0, 0.5, 0.05)))
    unit, options = error(starts[0]) or 1.0, {"eps": 1e-5, "maxiter": 40}
    found = (minimize(lambda w: error(w) / unit, start, bounds=bounds, options=options).x for start in starts)
    weights = min(found, key=error)
    # Only the ratios matter here. The scale is fixed so that the weight of transitivity means the same everywhere.
    prior, *learned = (weights / weights.max()).round(4).tolist()
    evidence = tuple(replace(rule, weight=weight) for rule, weight in zip(rules.evidence, learned, strict=True))
    return error(weights), replace(rules, evidence=evidence, prior=prior)
