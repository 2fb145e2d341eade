from functools import cache

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stitch_core.browsing.network import LENGTH, SHAPES, UNIT, Embedder, likeness, padded
from stitch_core.browsing.trail import DEPTHS, views_of
from stitch_core.learn.scemnet import gradients
from stitch_core.learn.scemnet.corpus import HELD_OUT, corpus_of
from stitch_core.learn.scemnet.fitting import Schedule, likeness_of, pretrain
from stitch_core.learn.windows import windows_of
from stitch_core.papers.scemnet.comparison import over_halves
from stitch_core.settings import Settings
from tests.support.browsing import browsing_days, random_network, trails_of
from tests.support.clicks import TODAY, decoded
from tests.support.site import MemoryLog


@cache
def corpus():
    records = [record for day in browsing_days(0, 3, people=100) for record in day]
    for record in records:
        if "url" in record:
            record["user_id"] = f"account-{int(record['visitor_id'][1:]) // 2}"
    window = windows_of(MemoryLog(decoded(records)), Settings(), TODAY)[-1]
    return corpus_of([window.with_neighbours(30)], {}, seed=0)


@cache
def trained(steps=20):
    return pretrain(corpus(), Schedule(halves_steps=steps), lambda _: None)


def test_serving_and_training_give_the_same_numbers_for_urls_that_training_never_saw():
    """Both compute with whole numbers, so each bound is that of one rounding, whatever was learned."""
    records = [record | {"url": record["url"] + "-new"} for record in next(browsing_days(5)) if "url" in record]
    views, weights = views_of(trails_of(records)), trained()
    network = gradients.export(weights)
    served, learned = Embedder(network).embed(views), np.asarray(gradients.embed(weights, padded(views, LENGTH)))
    assert served["values"].any(axis=1).all()
    # An embedding is rounded to 8 bits. The rest of the bound is for scaling it to length 1 in single precision.
    assert served["values"] == pytest.approx(UNIT * learned, abs=0.5 + UNIT * 1e-5)
    # An output weight is rounded by up to 0.00005, and the products that these weigh add up to about 1 a depth.
    first, second = np.triu_indices(len(served))
    wanted = gradients.likenesses({"output": np.asarray(weights["output"], float)}, served["values"] / UNIT)
    assert likeness(network, served, first, second) == pytest.approx(wanted[first, second], abs=len(DEPTHS) * 6e-5)


def test_a_served_weight_is_the_nearest_whole_number_on_a_scale_that_uses_all_8_bits():
    weights = {name: np.asarray(values, float) for name, values in trained().items()}
    network = gradients.export(trained())
    of_input = 127 / max(np.abs(weights["tokens"]).max(), np.abs(weights["pauses"]).max())
    of_filters = 127 / np.abs(weights["filters"]).max()
    for name, scale in zip(SHAPES, (of_input, of_input, of_filters), strict=True):
        np.testing.assert_allclose(network.array(name), scale * weights[name], atol=0.5, rtol=1e-6)
    np.testing.assert_allclose(network.biases, of_input * of_filters * weights["biases"].ravel(), atol=0.5, rtol=1e-6)


def test_training_moves_every_kind_of_weight_although_it_rounds_them():
    before, after = trained(steps=0), trained()
    assert all(np.isfinite(values).all() for values in after.values())
    assert {name for name in after if np.array_equal(before[name], after[name])} == {"wide"}  # which needs logins


def test_an_embedding_is_the_same_bytes_in_any_batch():
    embedder, views = Embedder(random_network()), corpus().views
    alone = [embedder.embed(views.take(np.array([visitor]))) for visitor in range(len(views.sizes))]
    assert np.concatenate(alone).tobytes() == embedder.embed(views).tobytes()


def test_trails_cut_in_two_teach_it_to_tell_true_pairs():
    pairs = corpus()
    before, after = (
        average_precision_score(pairs.same, likeness_of(gradients.export(weights), pairs, pairs.first, pairs.second))
        for weights in (trained(steps=0), trained())
    )
    assert after > before


def test_a_seed_gives_one_network():
    again = pretrain(corpus(), Schedule(halves_steps=20), lambda _: None)
    assert gradients.export(again) == gradients.export(trained())


def test_no_pair_is_judged_by_a_network_that_learned_from_either_side():
    pairs = corpus()
    ends, judges = np.stack([pairs.first, pairs.second]), pairs.scoring_network(pairs.first, pairs.second)
    for at, folds in enumerate(HELD_OUT):
        assert pairs.same[judges == at].any()
        assert not np.isin(ends[:, judges == at], ends[:, pairs.training_pairs(folds)]).any()


def test_true_pairs_that_are_no_candidates_cost_recall():
    same = np.arange(4000) < 1000
    row = over_halves(-np.arange(4000.0), same, true_pairs=2000)
    assert row[:3] == pytest.approx((1, 1 / 2, 2 / 3), abs=0.01)
    assert row.f1_low < row.f1 < row.f1_high
