"""Cross-validation: what each fold learns, how it scores, and which differences are significant."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.stats import t as student
from sklearn.metrics import precision_recall_curve

from stitch_core.base.types import Floats, Mask, Predicates
from stitch_core.learn.weights import Labels, fit_rules
from stitch_core.match.score import with_closeness
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.model.rules import Rules
from stitch_core.papers.kim.pairs import FOLDS, LabelledPairs


class Fold(NamedTuple):
    tested: Mask  # by pair, whether this fold tests it
    model: Model  # learned from the other pairs
    predicates: Predicates  # of all pairs, with that model's k


class Measure(NamedTuple):
    """Precision, recall or F1, over the folds."""

    mean: float
    error: float  # one standard error
    p_value: float  # of the difference from the method with the nearest mean


def learn_folds(pairs: LabelledPairs, rules: Rules) -> list[Fold]:
    folds, km = [], pairs.km[rules.geo]
    for number in range(FOLDS):
        training = pairs.folds != number
        labels = Labels(pairs.predicates[training], pairs.same[training], np.ones(training.sum()))
        model = fit_rules(replace(LOGINS_ONLY, rules=rules), labels, km[training])
        folds.append(Fold(~training, model, with_closeness(pairs.predicates, km, model.closeness_a_km)))
    return folds


def best_cut(truth: Floats, same: Mask) -> tuple[float, float]:
    """The best F1, and its threshold. The threshold is above 0, since a pair with no evidence is never a link."""
    precision, recall, thresholds = precision_recall_curve(same, truth)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-9))[:-1] * (thresholds > 0)
    return (float(f1.max()), float(thresholds[f1.argmax()])) if f1.any() else (0.0, np.inf)


def accuracy(linked: Mask, same: Mask) -> tuple[float, float, float]:
    """Precision, recall and F1. Each is 0 where nothing is linked."""
    right, claimed, true = int((linked & same).sum()), int(linked.sum()), int(same.sum())
    return right / max(claimed, 1), right / max(true, 1), 2 * right / max(claimed + true, 1)


def compare(runs: Floats) -> list[list[Measure]]:
    """Sum up scores that are by method, fold and measure, into a `Measure` for each method and measure.

    The test is Student's t-test, paired by fold and two-sided.
    """
    means, errors = runs.mean(axis=1), _standard_error(runs)
    gaps = np.abs(means[:, None] - means[None])
    gaps[np.diag_indices(len(runs))] = np.inf
    differences = runs - np.take_along_axis(runs, gaps.argmin(axis=1)[:, None], axis=0)
    statistics = np.abs(differences.mean(axis=1)) / np.maximum(_standard_error(differences), 1e-12)
    p_values = 2 * student.sf(statistics, runs.shape[1] - 1)
    return [[Measure(*cell) for cell in run] for run in np.stack([means, errors, p_values], axis=2).tolist()]


def _standard_error(runs: Floats) -> Floats:
    return runs.std(axis=1, ddof=1) / np.sqrt(runs.shape[1])  # type: ignore[no-any-return]
