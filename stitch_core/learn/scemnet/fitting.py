"""Fits the network: first on trails cut in two, then on logins until held-out accounts stop gaining."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from stitch_core.base.types import Floats, Indices
from stitch_core.browsing.network import Embedder, Network, likeness
from stitch_core.learn.scemnet.corpus import HELD_OUT, Corpus
from stitch_core.learn.scemnet.gradients import Optimizer, Weights, export, start

LEAST_TRUE_PAIRS = 5  # each fold network needs this many true pairs to learn from, and as many false ones
_PATIENCE = 2


class Schedule(NamedTuple):
    seed: int = 0
    halves_steps: int = 200
    rounds: int = 12
    pauses: bool = True  # whether the time since the last click is an input


class CrossFit(NamedTuple):
    """The result of `cross_fit`: a network for each entry of HELD_OUT, and their scores."""

    networks: list[Network]
    held_out: Floats  # each pair's log-odds, from the network that held it out
    steps: int  # the training steps on logins that each network took


def can_learn(corpus: Corpus) -> bool:
    counts = [np.bincount(corpus.same[corpus.training_pairs(folds)], minlength=2) for folds in HELD_OUT]
    return bool(np.min(counts) >= LEAST_TRUE_PAIRS)


def pretrain(corpus: Corpus, schedule: Schedule, advance: Callable[[float], None]) -> Weights:
    """Weights that are trained to match the two halves of a trail. No label is used."""
    generator = np.random.default_rng(schedule.seed)
    sample = corpus.inputs(corpus.views.take(generator.choice(corpus.first, 256)))
    optimizer = Optimizer(start(generator, sample), generator, pauses=schedule.pauses)
    for inputs in islice(corpus.halves(generator), schedule.halves_steps):
        optimizer.learn_halves(inputs)
        advance(1 / schedule.halves_steps)
    return optimizer.weights


def likeness_of(network: Network, corpus: Corpus, first: Indices, second: Indices) -> Floats:
    visitors, ends = np.unique(np.append(first, second), return_inverse=True)
    return likeness(network, Embedder(network).embed(corpus.views.take(visitors)), *np.split(ends, 2))


class JointTrainer:
    """Trains one network on all but the `held_out` folds, jointly with a logistic regression on the `wide` features."""

    def __init__(
        self, corpus: Corpus, weights: Weights, wide: Floats, held_out: tuple[int, ...], schedule: Schedule
    ) -> None:
        generator, training = np.random.default_rng([schedule.seed, *held_out]), corpus.training_pairs(held_out)
        self._corpus, self._wide = corpus, np.column_stack([wide, np.ones(len(wide))]).astype(np.float32)
        self._batches = corpus.batches(training, self._wide, generator)
        # Start from a plain regression on the pretrained likeness and the wide features. Batches have another share of
        # true pairs than the corpus, so the constant is shifted for training, and `log_odds` shifts it back.
        deep = likeness_of(export(weights), corpus, corpus.first[training], corpus.second[training])
        plain = LogisticRegression(max_iter=500).fit(np.column_stack([deep, wide[training]]), corpus.same[training])
        scale, *slopes = plain.coef_[0].astype(np.float32)
        _, batch = next(self._batches)
        shares = np.clip([np.average(batch.same, weights=batch.counted), corpus.same[training].mean()], 0.01, 0.99)
        self._shift = float(np.diff(logit(shares))[0])
        constant = plain.intercept_[0] - self._shift
        weights = weights | {"output": weights["output"] * scale, "wide": np.array([*slopes, constant], np.float32)}
        self._optimizer = Optimizer(weights, generator, pauses=schedule.pauses)

    def learn(self, steps: int) -> Network:
        """Take this many more steps, and return the network as it then stands."""
        for inputs, pairs in islice(self._batches, steps):
            self._optimizer.learn_pairs(inputs, pairs)
        return export(self._optimizer.weights)

    def log_odds(self, network: Network, pairs: Indices) -> Floats:
        """The joint log-odds of the corpus's pairs at these positions."""
        deep = likeness_of(network, self._corpus, self._corpus.first[pairs], self._corpus.second[pairs])
        return np.asarray(deep + self._wide[pairs] @ np.asarray(self._optimizer.weights["wide"]) + self._shift)


def cross_fit(
    corpus: Corpus, weights: Weights, wide: Floats, schedule: Schedule, advance: Callable[[float], None]
) -> CrossFit:
    """Train the fold networks side by side, and keep the round with the best average precision on held-out pairs."""
    trainers = [JointTrainer(corpus, weights, wide, folds, schedule) for folds in HELD_OUT]
    held_out_pairs = [
        np.flatnonzero(corpus.scoring_network(corpus.first, corpus.second) == at) for at in range(len(trainers))
    ]
    steps = int(np.clip(corpus.same.sum() // 200, 5, 50))  # a round covers about a quarter of a network's true pairs
    best, best_score, best_round = CrossFit([], np.zeros(0), 0), -1.0, 0
    for round_ in range(schedule.rounds + 1):
        networks, held_out = [trainer.learn(steps if round_ else 0) for trainer in trainers], np.zeros(len(corpus.same))
        for trainer, network, pairs in zip(trainers, networks, held_out_pairs, strict=True):
            held_out[pairs] = trainer.log_odds(network, pairs)
        if (score := average_precision_score(corpus.same, held_out)) > best_score:
            best, best_score, best_round = CrossFit(networks, held_out, steps * round_), score, round_
        advance(1 / (schedule.rounds + 1))
        if round_ - best_round == _PATIENCE:
            advance((schedule.rounds - round_) / (schedule.rounds + 1))
            break
    return best
