import numpy as np
import pytest
from scipy.special import expit

from stitch_core.learn.blending import FOLDS, Examples, finished, fit_forest
from stitch_core.learn.boosting import Bins, ForestSettings, boost, export
from stitch_core.model.forest import log_odds, predict, prepare

NAMES = list("abcdef")
EFFORT = ForestSettings(40, 4, 9, 0.3, 4)


def examples(count, seed=0):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(count, len(NAMES))).astype(np.float32)
    rows[:, 0] = rows[:, 0].round()
    chances = expit(3 * rows[:, 1] + 2 * rows[:, 4] * (rows[:, 2] > 0) - 4)
    return rows, chances, generator.random(count) < chances


def learned(rows, same, effort=EFFORT, prior=None):
    return fit_forest(Examples(rows, same, np.arange(len(rows)) % FOLDS, np.ones(len(rows))), effort, NAMES, prior)


def scores(forest, rows):
    return predict(prepare(forest, NAMES), rows)


@pytest.fixture(scope="module", params=[False, True], ids=["trees", "with a line"])
def fitted(request):
    rows, chances, same = examples(8000)
    return rows, chances, learned(rows, same, EFFORT._replace(linear=request.param))


def calibrated(fit, rows):
    return expit(log_odds(prepare(fit.forest, NAMES), rows) + fit.line.of(rows))


def test_exported_trees_give_scikit_learns_numbers_even_on_rows_that_they_never_saw():
    (rows, _, same), (unseen, _, _) = examples(4000), examples(4000, seed=1)
    bins = Bins.of(rows, np.array([0, 1, 2, 4]))
    trees = boost(bins.numbers(rows), same, np.ones(len(rows)), np.zeros(len(rows)), EFFORT)
    exported = log_odds(prepare(export(trees, bins, NAMES), NAMES), np.vstack([rows, 2 * unseen]))
    assert exported == pytest.approx(trees.decision_function(bins.numbers(np.vstack([rows, 2 * unseen]))), abs=1e-3)


def test_trees_add_next_to_nothing_to_starts_that_are_right():
    rows, chances, same = examples(8000)
    bins, effort = Bins.of(rows, np.arange(len(NAMES))), EFFORT._replace(trees=10)
    trees = boost(bins.numbers(rows), same, np.ones(len(rows)), np.log(chances / (1 - chances)), effort)
    assert np.abs(trees.decision_function(bins.numbers(rows))).mean() < 0.5


def test_the_finished_forest_holds_its_line(fitted):
    rows, _, fit = fitted
    assert scores(finished(fit, NAMES, rows[:10], 0.05), rows) == pytest.approx(calibrated(fit, rows), abs=1e-4)


def test_cutoffs_drop_hopeless_rows_and_keep_the_rest(fitted):
    rows, _, fit = fitted
    found, exact = scores(finished(fit, NAMES, rows, least_score=0.05), rows), calibrated(fit, rows)
    assert (found == 0).mean() > 0.3
    assert (found[exact > 0.05] == 0).mean() < 0.01


def test_held_out_scores_are_calibrated_and_the_telling_features_are_kept(fitted):
    _, chances, fit = fitted
    assert {"b", "c", "e"} <= set(fit.forest.features)
    assert np.abs(expit(fit.held_out) - chances).mean() < 0.04


def test_a_shift_multiplies_the_odds(fitted):
    rows, _, fit = fitted
    forest = finished(fit, NAMES, rows[:10], least_score=0.05)
    plain, halved = scores(forest, rows), scores(forest.shifted(np.log(0.5)), rows)
    assert halved / (1 - halved) == pytest.approx(plain / (1 - plain) / 2, rel=1e-3)


def test_forests_of_different_depths_add_up(fitted):
    rows, _, fit = fitted
    shallow = learned(rows, rows[:, 3] > 0, EFFORT._replace(depth=2)).forest
    apart = sum(log_odds(prepare(forest, NAMES), rows) for forest in (fit.forest, shallow))
    assert log_odds(prepare(shallow.plus(fit.forest), NAMES), rows) == pytest.approx(apart, abs=1e-3)


def test_few_labels_go_further_from_a_prior(fitted):
    (rows, _, same), (unseen, chances, _) = examples(300, seed=1), examples(4000, seed=2)
    alone, corrected = (calibrated(learned(rows, same, prior=prior), unseen) for prior in (None, fitted[2].forest))
    assert np.abs(corrected - chances).mean() < 0.8 * np.abs(alone - chances).mean()
