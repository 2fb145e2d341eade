"""The cut that a goal gives, and the choice between a new model and the one that training started from."""

import numpy as np
import pytest
from msgspec.structs import replace

from stitch_core.learn.bias import Propensity
from stitch_core.learn.holdout import Estimate
from stitch_core.learn.train import Trained, better_of
from stitch_core.learn.tuning import ScoredWindow, tune
from stitch_core.model.model import LOGINS_ONLY, Curve, Cut, Model, decode_model
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES, Literal, Rule, Rules
from tests.support.models import ip_model

BY_SCORE = Rules((Rule(1.0, (Literal("Score"),)), Rule(1.0, (Literal("Score", negated=True),), denies=True)), 0.002)
MODEL = Model(caps={}, forest=None, rules=BY_SCORE, cut=Cut(0.5))
CURVES = (Curve(0.75, [0.5, 0.9], [0.6, 0.92]), Curve(8.5, [0.5, 0.9], [0.8, 1.0]))


def scored(count, days=12.5, flattery=0.0, early=False):
    """Pairs of visitors, of whom half log in. Each is one person with a chance of its score less the flattery."""
    generator = np.random.default_rng(0)
    scores, first = generator.uniform(0.05, 1, count), 2 * np.arange(count)
    people = np.arange(1, 2 * count + 1, dtype=np.uint64)
    people[first + 1] -= generator.random(count) < scores - flattery
    predicates = np.zeros((count, len(PREDICATES)), np.uint16)
    predicates[:, 0] = scores * PREDICATE_SCALE
    propensity = Propensity(np.full(2 * count, 0.5), 1.0)
    return ScoredWindow(
        people * (generator.random(2 * count) < 0.5), first, first + 1, predicates, propensity, days, early
    )


@pytest.mark.parametrize(("goal", "young", "old"), [(0.9, 0.875, 0.7), (0.5, 0.5, 0.5), (0.95, 1.0, 0.8)])
def test_a_goal_is_read_from_the_curve_for_each_age(goal, young, old):
    model = decode_model(replace(ip_model(), curves=CURVES).encode(), "a model").at_precision(goal)
    assert [model.at_age(days).cut.threshold for days in (0, 5.5, 8.5, 400)] == [young, young, old, old]


def test_a_goal_beyond_the_curves_gives_no_model():
    assert replace(MODEL, curves=CURVES[:1]).at_precision(0.95) is None
    assert MODEL.at_precision(0.5) is None


def test_calibrated_scores_are_cut_where_their_mean_meets_the_goal():
    model, found = tune(MODEL, [scored(20_000)], 0.9)
    assert 0.79 < model.cut.threshold < 0.85  # scores from 0.8 to 1 have a mean of 0.9
    assert found.precision >= 0.9
    assert np.interp(0.7, *model.calibration) == pytest.approx(0.7, abs=0.05)


def test_first_days_whose_scores_flatter_get_a_higher_threshold():
    model, _ = tune(MODEL, [scored(20_000, 1.5, flattery=0.05, early=True), scored(20_000)], 0.9)
    assert model.at_age(1.5).cut.threshold > model.at_age(12.5).cut.threshold + 0.02


def test_a_goal_out_of_reach_infers_nothing():
    assert tune(MODEL, [scored(20_000, flattery=0.3)], 0.9) == (LOGINS_ONLY, None)


@pytest.mark.parametrize(
    ("learned", "flattery", "keeps_prior"),
    [(None, 0, True), (0.1, 0, True), (0.9, 0, False), (None, 0.3, False), (0.1, 0.3, False)],
    ids=["nothing learned", "less found", "more found", "both miss the goal", "the prior misses the goal"],
)
def test_the_prior_stays_unless_it_misses_the_goal_or_finds_less(learned, flattery, keeps_prior):
    prior = replace(MODEL, curves=(Curve(0, [0.5, 0.82], [0.75, 0.9]),))
    trained = Trained(MODEL if learned else LOGINS_ONLY, learned and Estimate(0.92, learned, 0.01, 0.02), 100, 1.0)
    chosen = better_of(trained, prior, [scored(4000, flattery=flattery)], 0.9)
    assert (chosen.is_prior, chosen.model) == (keeps_prior, prior.at_precision(0.9) if keeps_prior else trained.model)
