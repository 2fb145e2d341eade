from functools import cache

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stitch_core.embed.network import LENGTH, SHAPES, UNIT, Embedder, likeness, padded
from stitch_core.embed.trail import DEPTHS, views_of
from stitch_core.learn.scemnet import gradients
from stitch_core.learn.scemnet.corpus import HELD_OUT, corpus_of
from stitch_core.learn.scemnet.fitting import Schedule, likeness_of, pretrain
from stitch_core.learn.scemnet.table import over_halves
from stitch_core.learn.windows import windows_of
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
    (window,) = windows_of(MemoryLog(decoded(records)), Settings(), TODAY)
    return corpus_of([window.with_neighbours(30)], {}, seed=0)


@cache
def trained(steps=20):
    return pretrain(corpus(), Schedule(halves_steps=steps), lambda _: None)


def test_serving_and_training_give_the_same_numbers_for_urls_that_training_never_saw():
    records = [record | {"url": record["url"] + "-new"} for record in next(browsing_days(5)) if "url" in record]
    views, weights = views_of(trails_of(records)), trained()
    network, inputs = gradients.export(weights), padded(views, LENGTH)
    served = Embedder(network).embed(views)
    # With the weights as they are stored, all that differs is the rounding of an embedding to 8 bits.
    stored = {name: network.array(name) for name in SHAPES} | {"biases": np.reshape(network.biases, (len(DEPTHS), -1))}
    assert served["values"] == pytest.approx(UNIT * np.asarray(gradients.embed(stored, inputs)), abs=0.501)
    # Rounding the weights, too, hardly moves a likeness.
    first, second = np.triu_indices(len(served))
    wanted = np.asarray(gradients.likenesses(weights, gradients.embed(weights, inputs)))[first, second]
    assert likeness(network, served, first, second) == pytest.approx(wanted, abs=0.01 * float(wanted.max()))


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
    ends, judges = np.stack([pairs.first, pairs.second]), pairs.judges(pairs.first, pairs.second)
    for at, folds in enumerate(HELD_OUT):
        assert pairs.same[judges == at].any()
        assert not np.isin(ends[:, judges == at], ends[:, pairs.lessons(folds)]).any()


def test_true_pairs_that_are_no_candidates_cost_recall():
    same = np.arange(4000) < 1000
    row = over_halves(-np.arange(4000.0), same, true_pairs=2000)
    assert row[:3] == pytest.approx((1, 1 / 2, 2 / 3), abs=0.01)
    assert row.f1_low < row.f1 < row.f1_high
