"""The paper's Table 1, on the logins of one window. Each pair is scored by models that saw neither of its accounts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Floats, Mask
from stitch_core.errors import StitchError
from stitch_core.learn.habits import NEIGHBOURS
from stitch_core.learn.scemnet.corpus import HELD_OUT, Corpus, corpus_of
from stitch_core.learn.scemnet.fitting import LEAST_TRUE_PAIRS, Schedule, can_learn, cross_fit, pretrain
from stitch_core.learn.scemnet.network_training import ScaledNetwork, banded_pairs
from stitch_core.learn.windows import Window
from stitch_core.papers.scemnet.baseline import counted_features, doc2vec_features

HALVES = 50
_LINEAR = partial(LogisticRegression, max_iter=500)
_BOOSTED = partial(
    HistGradientBoostingClassifier, max_depth=4, learning_rate=0.05, l2_regularization=5.0, random_state=0
)


class MethodScores(NamedTuple):
    """One row of the table: a method's means over the random halves of `over_halves`."""

    precision: float
    recall: float
    f1: float
    f1_low: float  # F1 lies between these two in 95% of the halves
    f1_high: float


class CandidateYield(NamedTuple):
    """What one way of proposing pairs finds, and what it costs."""

    share: float  # the share of all true pairs that it proposes
    pairs_a_visitor: float


class Comparison(NamedTuple):
    accounts: int
    true_pairs: int
    candidates: dict[str, CandidateYield]
    rows: dict[str, MethodScores]


def with_accounts(window: Window, most: int | None) -> Window:
    """The window with the logins of at most `most` accounts. Accounts are hashes, so the lowest are a random sample."""
    kept = distinct(window.accounts[window.accounts != 0])[:most]
    return replace(window, accounts=window.accounts * np.isin(window.accounts, kept))


def run_table(window: Window, schedule: Schedule, advance: Callable[[float], None]) -> Comparison:
    """Score every method of the table, and every way of proposing pairs."""
    with_neighbours = window.with_neighbours(NEIGHBOURS)
    corpus = corpus_of([with_neighbours], {}, schedule.seed, most_pairs=None)
    if not can_learn(corpus):
        raise StitchError(
            f"too few logins to compare on. Each half of the accounts needs {LEAST_TRUE_PAIRS} true and false pairs of "
            f"visitors with URLs in common, and the log has {corpus.same.sum()} true ones in all. Give it a longer log."
        )

    def quarter(share: float) -> None:
        advance(share / 4)

    counted = counted_features(window, corpus.first, corpus.second)
    baseline = np.hstack([counted, doc2vec_features(corpus.views, corpus.first, corpus.second, schedule.seed)])
    weights, boosted = pretrain(corpus, schedule, quarter), _held_out(_BOOSTED, corpus, baseline)
    alone = cross_fit(corpus, weights, baseline[:, :0], schedule, quarter)
    scores = {
        "Baseline": _held_out(_LINEAR, corpus, baseline),
        "Baseline + SCEmNet": _held_out(_LINEAR, corpus, baseline, alone.held_out),
        "JSCEmNet": cross_fit(corpus, weights, baseline, schedule, quarter).held_out,
        "Baseline + SCEmNet + XGB": _held_out(_LINEAR, corpus, baseline, alone.held_out, boosted),
        "JSCEmNet with XGB": cross_fit(
            corpus, weights, np.column_stack([baseline, boosted]), schedule, quarter
        ).held_out,
        "Baseline without doc2vec": _held_out(_LINEAR, corpus, counted),
        "Baseline + XGB": _held_out(_LINEAR, corpus, baseline, boosted),
        "SCEmNet alone": alone.held_out,
    }
    sizes = np.unique(window.accounts[window.accounts != 0], return_counts=True)[1]
    true_pairs = int((sizes * (sizes - 1) // 2).sum())
    banded = banded_pairs(
        corpus, [ScaledNetwork(network, corpus) for network in alone.networks], 0, len(window.accounts)
    )
    blockings = {
        "Nearest neighbours on URL tokens": with_neighbours,
        "Bands of the embeddings": replace(window, banded=banded),
        "Both": replace(with_neighbours, banded=banded),
    }
    return Comparison(
        len(sizes),
        true_pairs,
        {name: _found(each, true_pairs) for name, each in blockings.items()},
        {name: over_halves(each, corpus.same, true_pairs) for name, each in scores.items()},
    )


def _held_out(classifier: Callable[[], Any], corpus: Corpus, *features: Floats) -> Floats:
    """Each pair's log-odds, from a classifier that is fitted without the folds of the pair's accounts."""
    rows, scored_by = np.column_stack(features), corpus.scoring_network(corpus.first, corpus.second)
    scores = np.zeros(len(rows))
    for at in distinct(scored_by):
        training = corpus.training_pairs(HELD_OUT[at])
        scores[scored_by == at] = (
            classifier().fit(rows[training], corpus.same[training]).decision_function(rows[scored_by == at])
        )
    return scores


def _found(window: Window, true_pairs: int) -> CandidateYield:
    left, right = window.accounts[np.stack(window.candidates({}))]
    return CandidateYield(
        int(((left == right) & (left != 0)).sum()) / true_pairs, len(left) / len(window.profile_index.profiles)
    )


def over_halves(scores: Floats, same: Mask, true_pairs: int) -> MethodScores:
    """Score random halves of the pairs, each at the cut where the other half has its best F1.

    `true_pairs` includes those that were never candidates, which count as missed.
    """
    generator, ranked, measures = np.random.default_rng(0), same[np.argsort(-scores, kind="stable")], []
    missed = true_pairs - int(same.sum())
    for _ in range(HALVES):
        tested, missed_here = generator.random(len(ranked)) < 0.5, generator.binomial(missed, 0.5)
        cut = np.argmax(_curves(ranked, ~tested, missed - missed_here)[2])
        measures.append(_curves(ranked, tested, missed_here)[:, cut])
    return MethodScores(
        *np.mean(measures, axis=0).tolist(), *np.quantile(np.array(measures)[:, 2], [0.025, 0.975]).tolist()
    )


def _curves(ranked: Mask, half: Mask, missed: int) -> Floats:
    """Precision, recall and F1 in one half, when all pairs down to each rank are claimed."""
    right, claimed = np.cumsum(ranked & half), np.maximum(np.cumsum(half), 1)
    true = max(right[-1] + missed, 1)
    return np.array([right / claimed, right / true, 2 * right / (claimed + true)])
