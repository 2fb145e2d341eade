"""The paper's Table 1, on the logins of one window. Every pair is scored by models that met neither of its accounts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Array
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
    precision: float
    recall: float
    f1: float
    f1_low: float  # 95% of the halves lie between these
    f1_high: float


class CandidateYield(NamedTuple):
    share: float  # of the true pairs
    pairs_a_visitor: float


class Comparison(NamedTuple):
    accounts: int
    true_pairs: int
    candidates: dict[str, CandidateYield]
    rows: dict[str, MethodScores]


def with_accounts(window: Window, most: int | None) -> Window:
    """The window with the logins of only so many accounts. They are hashes, so the least are a random choice."""
    kept = distinct(window.accounts[window.accounts != 0])[:most]
    return replace(window, accounts=window.accounts * np.isin(window.accounts, kept))


def run_table(window: Window, schedule: Schedule, advance: Callable[[float], None]) -> Comparison:
    near = window.with_neighbours(NEIGHBOURS)
    corpus = corpus_of([near], {}, schedule.seed, most_pairs=None)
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
    banded = banded_pairs(corpus, [ScaledNetwork(network, corpus) for network in alone.judges], 0, len(window.accounts))
    blockings = {
        "Nearest neighbours on URL tokens": near,
        "Bands of the embeddings": replace(window, banded=banded),
        "Both": replace(near, banded=banded),
    }
    return Comparison(
        len(sizes),
        true_pairs,
        {name: _found(each, true_pairs) for name, each in blockings.items()},
        {name: over_halves(each, corpus.same, true_pairs) for name, each in scores.items()},
    )


def _held_out(classifier: Callable[[], Any], corpus: Corpus, *features: Array) -> Array:
    rows, judges = np.column_stack(features), corpus.judges(corpus.first, corpus.second)
    scores = np.zeros(len(rows))
    for at in distinct(judges):
        lessons = corpus.lessons(HELD_OUT[at])
        scores[judges == at] = (
            classifier().fit(rows[lessons], corpus.same[lessons]).decision_function(rows[judges == at])
        )
    return scores


def _found(window: Window, true_pairs: int) -> CandidateYield:
    left, right = window.accounts[np.stack(window.candidates({}))]
    return CandidateYield(
        int(((left == right) & (left != 0)).sum()) / true_pairs, len(left) / len(window.profile_index.profiles)
    )


def over_halves(scores: Array, same: Array, true_pairs: int) -> MethodScores:
    """Each half of the pairs is cut where the other half has its best F1. True pairs that are no candidates count."""
    generator, ranked, measures = np.random.default_rng(0), same[np.argsort(-scores, kind="stable")], []
    missed = true_pairs - int(same.sum())
    for _ in range(HALVES):
        tested, missed_here = generator.random(len(ranked)) < 0.5, generator.binomial(missed, 0.5)
        cut = np.argmax(_curves(ranked, ~tested, missed - missed_here)[2])
        measures.append(_curves(ranked, tested, missed_here)[:, cut])
    return MethodScores(
        *np.mean(measures, axis=0).tolist(), *np.quantile(np.array(measures)[:, 2], [0.025, 0.975]).tolist()
    )


def _curves(ranked: Array, half: Array, missed: int) -> Array:
    """Precision, recall and F1 in one half, when all pairs down to each rank are claimed."""
    right, claimed = np.cumsum(ranked & half), np.maximum(np.cumsum(half), 1)
    true = max(right[-1] + missed, 1)
    return np.array([right / claimed, right / true, 2 * right / (claimed + true)])
