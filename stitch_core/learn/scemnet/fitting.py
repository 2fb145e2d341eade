"""Fits the network: first on trails cut in two, then on logins until held-out accounts stop gaining."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from stitch_core.base.types import Array
from stitch_core.browsing.network import Embedder, Network, likeness
from stitch_core.learn.scemnet.corpus import HELD_OUT, Corpus
from stitch_core.learn.scemnet.gradients import Optimizer, Weights, export, start

LEAST_TRUE_PAIRS = 5  # and false ones, for each judge to learn from
_PATIENCE = 2


class Schedule(NamedTuple):
    seed: int = 0
    halves_steps: int = 200
    rounds: int = 12
    pauses: bool = True  # whether the time since the last click is an input


class CrossFit(NamedTuple):
    judges: list[Network]
    held_out: Array  # each pair's log-odds, by its judge
    steps: int  # on logins, that each judge took


def can_learn(corpus: Corpus) -> bool:
    counts = [np.bincount(corpus.same[corpus.lessons(folds)], minlength=2) for folds in HELD_OUT]
    return bool(np.min(counts) >= LEAST_TRUE_PAIRS)


def pretrain(corpus: Corpus, schedule: Schedule, advance: Callable[[float], None]) -> Weights:
    generator = np.random.default_rng(schedule.seed)
    sample = corpus.inputs(corpus.views.take(generator.choice(corpus.first, 256)))
    learner = Optimizer(start(generator, sample), generator, pauses=schedule.pauses)
    for inputs in islice(corpus.halves(generator), schedule.halves_steps):
        learner.learn_halves(inputs)
        advance(1 / schedule.halves_steps)
    return learner.weights


def likeness_of(network: Network, corpus: Corpus, first: Array, second: Array) -> Array:
    visitors, ends = np.unique(np.append(first, second), return_inverse=True)
    return likeness(network, Embedder(network).embed(corpus.views.take(visitors)), *np.split(ends, 2))


class JointTrainer:
    """A network that learns from all but some folds, jointly with a logistic regression on the `wide` features."""

    def __init__(
        self, corpus: Corpus, weights: Weights, wide: Array, held_out: tuple[int, ...], schedule: Schedule
    ) -> None:
        generator, lessons = np.random.default_rng([schedule.seed, *held_out]), corpus.lessons(held_out)
        self._corpus, self._wide = corpus, np.column_stack([wide, np.ones(len(wide))]).astype(np.float32)
        self._batches = corpus.batches(lessons, self._wide, generator)
        # It starts where a plain regression on the pretrained likeness ends, with the share of true pairs in a batch.
        deep = likeness_of(export(weights), corpus, corpus.first[lessons], corpus.second[lessons])
        plain = LogisticRegression(max_iter=500).fit(np.column_stack([deep, wide[lessons]]), corpus.same[lessons])
        scale, *slopes = plain.coef_[0].astype(np.float32)
        _, batch = next(self._batches)
        shares = np.clip([np.average(batch.same, weights=batch.counted), corpus.same[lessons].mean()], 0.01, 0.99)
        self._shift = float(np.diff(logit(shares))[0])
        constant = plain.intercept_[0] - self._shift
        weights = weights | {"output": weights["output"] * scale, "wide": np.array([*slopes, constant], np.float32)}
        self._learner = Optimizer(weights, generator, pauses=schedule.pauses)

    def learn(self, steps: int) -> Network:
        for inputs, pairs in islice(self._batches, steps):
            self._learner.learn_pairs(inputs, pairs)
        return export(self._learner.weights)

    def log_odds(self, network: Network, pairs: Array) -> Array:
        deep = likeness_of(network, self._corpus, self._corpus.first[pairs], self._corpus.second[pairs])
        return np.asarray(deep + self._wide[pairs] @ np.asarray(self._learner.weights["wide"]) + self._shift)


def cross_fit(
    corpus: Corpus, weights: Weights, wide: Array, schedule: Schedule, advance: Callable[[float], None]
) -> CrossFit:
    """The judges learn in step, and stop together at their best average precision on the pairs that they held out."""
    pupils = [JointTrainer(corpus, weights, wide, folds, schedule) for folds in HELD_OUT]
    judged = [np.flatnonzero(corpus.judges(corpus.first, corpus.second) == at) for at in range(len(pupils))]
    steps = int(np.clip(corpus.same.sum() // 200, 5, 50))  # a round is about a quarter of a judge's true pairs
    best, best_score, best_round = CrossFit([], np.zeros(0), 0), -1.0, 0
    for round_ in range(schedule.rounds + 1):
        judges, held_out = [pupil.learn(steps if round_ else 0) for pupil in pupils], np.zeros(len(corpus.same))
        for pupil, judge, own in zip(pupils, judges, judged, strict=True):
            held_out[own] = pupil.log_odds(judge, own)
        if (score := average_precision_score(corpus.same, held_out)) > best_score:
            best, best_score, best_round = CrossFit(judges, held_out, steps * round_), score, round_
        advance(1 / (schedule.rounds + 1))
        if round_ - best_round == _PATIENCE:
            advance((schedule.rounds - round_) / (schedule.rounds + 1))
            break
    return best
