"""Cross-validation: what each fold learns, how it scores, and which differences are significant."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.stats import t as student
from sklearn.metrics import precision_recall_curve

from stitch_core.base.types import Array
from stitch_core.learn.weights import Labels, fit_rules
from stitch_core.match.score import with_closeness
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.model.rules import Rules
from stitch_core.papers.kim.pairs import FOLDS, LabelledPairs


class Fold(NamedTuple):
    tested: Array  # a mask of the pairs
    model: Model  # learned on the others
    predicates: Array  # of all pairs, with that model's k


class Measure(NamedTuple):
    mean: float
    error: float  # one standard error
    p_value: float  # against the nearest other run


def learn_folds(pairs: LabelledPairs, rules: Rules) -> list[Fold]:
    folds, km = [], pairs.km[rules.geo]
    for number in range(FOLDS):
        taught = pairs.folds != number
        labels = Labels(pairs.predicates[taught], pairs.same[taught], np.ones(taught.sum()))
        model = fit_rules(replace(LOGINS_ONLY, rules=rules), labels, km[taught])
        folds.append(Fold(~taught, model, with_closeness(pairs.predicates, km, model.closeness_a_km)))
    return folds


def best_cut(truth: Array, same: Array) -> tuple[float, float]:
    """The best F1, and its threshold. That is above 0, since a pair with no evidence is never a link."""
    precision, recall, thresholds = precision_recall_curve(same, truth)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-9))[:-1] * (thresholds > 0)
    return (float(f1.max()), float(thresholds[f1.argmax()])) if f1.any() else (0.0, np.inf)


def accuracy(linked: Array, same: Array) -> tuple[float, float, float]:
    """Precision, recall and F1. Each is 0 where nothing is linked."""
    right, claimed, true = int((linked & same).sum()), int(linked.sum()), int(same.sum())
    return right / max(claimed, 1), right / max(true, 1), 2 * right / max(claimed + true, 1)


def compare(runs: Array) -> list[list[Measure]]:
    """From scores by run, fold and measure. The test is Student's, paired by fold and two-sided."""
    means, errors = runs.mean(axis=1), _standard_error(runs)
    gaps = np.abs(means[:, None] - means[None])
    gaps[np.diag_indices(len(runs))] = np.inf
    differences = runs - np.take_along_axis(runs, gaps.argmin(axis=1)[:, None], axis=0)
    statistics = np.abs(differences.mean(axis=1)) / np.maximum(_standard_error(differences), 1e-12)
    p_values = 2 * student.sf(statistics, runs.shape[1] - 1)
    return [[Measure(*cell) for cell in run] for run in np.stack([means, errors, p_values], axis=2).tolist()]


def _standard_error(runs: Array) -> Array:
    return runs.std(axis=1, ddof=1) / np.sqrt(runs.shape[1])  # type: ignore[no-any-return]
