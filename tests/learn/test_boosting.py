import numpy as np
import pytest
from scipy.special import expit

from stitch_core.forest import predict, prepare
from stitch_core.learn.boosting import FOLDS, Effort, export, fit_trees

NAMES = list("abcdef")


@pytest.fixture(scope="module", params=[False, True], ids=["trees", "with a line"])
def fitted(request):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(8000, len(NAMES))).astype(np.float32)
    chances = expit(3 * rows[:, 1] + 2 * rows[:, 4] * (rows[:, 2] > 0) - 4)
    same = generator.random(len(rows)) < chances
    return (
        rows,
        chances,
        fit_trees(rows, same, np.arange(len(rows)) % FOLDS, Effort(40, 4, 9, 0.3, 4, request.param), NAMES),
    )


def calibrated(fit, rows):
    line = fit.line.of(rows) if fit.line else 0
    return expit(line + fit.slope * fit.trees.decision_function(rows[:, fit.columns]) + fit.intercept)


def test_exported_trees_give_scikit_learns_numbers(fitted):
    rows, _, fit = fitted
    forest = export(fit, NAMES, rows[:10], least_score=0.05)
    assert predict(prepare(forest, NAMES), rows) == pytest.approx(calibrated(fit, rows), abs=1e-4)


def test_cutoffs_drop_hopeless_rows_and_keep_the_rest(fitted):
    rows, _, fit = fitted
    scores, exact = predict(prepare(export(fit, NAMES, rows, least_score=0.05), NAMES), rows), calibrated(fit, rows)
    assert (scores == 0).mean() > 0.3
    assert (scores[exact > 0.05] == 0).mean() < 0.01


def test_held_out_scores_are_calibrated_and_the_telling_features_are_kept(fitted):
    _, chances, fit = fitted
    assert {1, 2, 4} <= set(fit.columns)
    assert np.abs(expit(fit.held_out) - chances).mean() < 0.04


def test_a_shift_multiplies_the_odds(fitted):
    rows, _, fit = fitted
    forest = export(fit, NAMES, rows[:10], least_score=0.05)
    plain, halved = (predict(prepare(each, NAMES), rows) for each in (forest, forest.shifted(np.log(0.5))))
    assert halved / (1 - halved) == pytest.approx(plain / (1 - plain) / 2, rel=1e-3)
