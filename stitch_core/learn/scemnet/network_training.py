"""Adds the network to `train`, in two ways, each of which is kept only if it helps.

Bands, which are short hashes of an embedding, propose more candidate pairs. The predicate SimEmbed combines a pair's
likeness with the trees' score.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from stitch_core.base.types import Array, Counts, Floats, Indices, Mask, Slots
from stitch_core.browsing.network import BANDS, Embedder, Network, likeness, projections
from stitch_core.browsing.reader import Browsing, band_tokens
from stitch_core.features.tokens import TRAITS, Kind
from stitch_core.learn.habits import useful_browsing
from stitch_core.learn.scemnet.corpus import Corpus, corpus_of
from stitch_core.learn.scemnet.fitting import JointTrainer, Schedule, can_learn, cross_fit, pretrain
from stitch_core.learn.train import Trained, TrainingPlan, require_enough_accounts, train
from stitch_core.learn.tuning import ScoredWindow
from stitch_core.learn.window_scorer import WindowScorer
from stitch_core.learn.windows import Window
from stitch_core.match.block import Blocker
from stitch_core.match.embeddings import score_log_odds, with_embedded
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.model.model import Model
from stitch_core.model.rules import Literal, Rule

BAND_CAP = 20
_BAND_CROWD = 4  # a band gets enough bits that about this many visitors share a value
_LEAST_BAND_GAIN = 0.1  # the least relative gain in the true pairs that blocking finds
_LEAST_BAND_YIELD = 0.25  # how often the bands' pairs must be true, relative to the other candidates
_LEAST_GAIN = 0.01  # in average precision
_RULES = (Rule(1.0, (Literal("SimEmbed"),)), Rule(1.0, (Literal("SimEmbed", negated=True),), denies=True))


class ScaledNetwork:
    """A network with its embeddings of the whole corpus, scaled so that the likenesses of several networks compare.

    Over false pairs, its likeness has a standard deviation of 1 and a mean of `centre`. It also gets the medians that
    turn an embedding into the bits of its bands.
    """

    def __init__(self, network: Network, corpus: Corpus) -> None:
        self.embeddings = Embedder(network).embed(corpus.views)
        strangers = np.flatnonzero(~corpus.same)[:20_000]
        of_strangers = likeness(network, self.embeddings, corpus.first[strangers], corpus.second[strangers])
        spread = float(of_strangers.std()) or 1.0
        embedded = self.embeddings[self.embeddings["stamp"] != 0]
        bits = max(int(np.ceil(np.log2(len(embedded) / len(corpus.starts) / _BAND_CROWD))), 1)
        medians = np.median(projections(embedded[:: len(embedded) // 5000 + 1], BANDS * bits), axis=0)
        self.network = replace(
            network, output=(np.array(network.output) / spread).round(4).tolist(), medians=medians.tolist()
        )
        self.centre = float(of_strangers.mean()) / spread

    def banded(self, start: int, count: int) -> Slots:
        """The pairs that the bands propose, as two rows of slots, in the window of `count` visitors from `start`."""
        profile_index, tokens = (
            ProfileIndex({Kind.BAND}),
            band_tokens(self.network, self.embeddings[start : start + count]),
        )
        profile_index.put(np.arange(count, dtype=np.uint64), np.zeros(count, TRAITS), tokens, by_expiry=False)
        slots = profile_index.refresh()
        blocks = Blocker(profile_index, {"band": BAND_CAP}, 1, Neighbours(profile_index, 0)).candidates(slots)
        return np.hstack([np.zeros((2, 0), np.int64), *map(np.stack, blocks)])


def banded_pairs(corpus: Corpus, networks: list[ScaledNetwork], start: int, count: int) -> Slots:
    """A window's pairs from bands, as two rows of slots. Each is proposed by the network that held it out."""
    found = [network.banded(start, count) for network in networks]
    return np.hstack([ends[:, corpus.scoring_network(*ends + start) == at] for at, ends in enumerate(found)])


def _count(windows: list[Window], caps: dict[str, int]) -> Counts:
    """Two numbers: the candidates that are true pairs, and all candidates."""
    left, right = np.hstack([window.accounts[np.stack(window.candidates(caps))] for window in windows])
    return np.array([((left == right) & (left != 0)).sum(), len(left)])


def _bands_help(without: Counts, with_them: Counts) -> bool:
    more_true, more_pairs = with_them / without - 1
    return bool(more_true > max(_LEAST_BAND_GAIN, _LEAST_BAND_YIELD * more_pairs))


def train_embedded(
    schedule: Schedule,
    windows: list[Window],
    plan: TrainingPlan,
    min_precision: float | None,
    advance: Callable[[float], None],
) -> Trained:
    """As `train`, but it also trains a network, and keeps it if it helps."""
    windows = [window for window in windows if window.accounts.any()]
    if not windows:
        return train(windows, plan, min_precision, advance)
    browsing, verdicts = useful_browsing(windows, plan.caps, plan.neighbours) or Browsing(), []
    with_neighbours = [window.with_neighbours(browsing.neighbours) for window in windows]
    # With too few logins, fail now rather than after the network's long training.
    require_enough_accounts(
        [WindowScorer(window, plan.caps, layered=False).visitor_pairs() for window in with_neighbours]
    )
    trainer = NetworkTrainer(schedule, with_neighbours, plan.caps, lambda share: advance(share / 2))

    def weigh(model: Model, scored: list[ScoredWindow]) -> tuple[Model, list[ScoredWindow]]:
        model, scored, verdict = trainer.join(model, scored)
        verdicts.append(verdict)
        return plan.weigh(model, scored)

    windows = [
        dataclasses.replace(window, banded=widened.banded)
        for window, widened in zip(windows, trainer.windows, strict=True)
    ]
    trained = train(windows, dataclasses.replace(plan, weigh=weigh), min_precision, lambda share: advance(share / 2))
    return dataclasses.replace(trained, verdict=verdicts[-1] if trained.estimate else "")


class NetworkTrainer:
    """Trains the networks when it is built, and later adds the final one to a model with `join`.

    Once built, `windows` holds the given windows, with the bands' candidates added if they help.
    """

    def __init__(
        self, schedule: Schedule, windows: list[Window], caps: dict[str, int], advance: Callable[[float], None]
    ) -> None:
        self.windows, self._corpus, self._fold_networks = windows, corpus_of(windows, caps, schedule.seed), []
        corpus, self._keeps_bands = self._corpus, False
        if not can_learn(corpus):
            return
        weights, no_features = (
            pretrain(corpus, schedule, lambda share: advance(share / 2)),
            np.zeros((len(corpus.same), 0)),
        )
        fit = cross_fit(corpus, weights, no_features, schedule, lambda share: advance(share / 2))
        # The final network has twice as many true pairs as a fold network, so twice the steps pass over them as often.
        network = JointTrainer(corpus, weights, no_features, (), schedule).learn(2 * fit.steps)
        self._final, *self._fold_networks = (ScaledNetwork(each, corpus) for each in (network, *fit.networks))
        widened = [
            dataclasses.replace(window, banded=banded_pairs(corpus, self._fold_networks, start, len(window.accounts)))
            for window, start in zip(windows, corpus.starts, strict=True)
        ]
        if _bands_help(_count(windows, caps), _count(widened, caps)):
            self.windows, self._keeps_bands = widened, True

    def join(self, model: Model, scored: list[ScoredWindow]) -> tuple[Model, list[ScoredWindow], str]:
        """Add the network to the model and SimEmbed to the pairs, if that raises held-out average precision.

        Returns the model, the pairs, and a sentence that tells the user what was decided.
        """
        if not self._fold_networks:
            return model, scored, "It has no network: too few visitors with a login have URLs."
        likenesses = [
            self._likeness(window.first + at, window.second + at)
            for window, at in zip(scored, self._corpus.starts, strict=True)
        ]
        rows, same, counts = map(np.concatenate, zip(*map(_labelled, scored, likenesses), strict=True))
        if len(np.unique(same)) < 2:
            return model, scored, "It has no network: the trees leave it no labelled pairs to tell apart."
        joint = LogisticRegression().fit(rows, same, counts)
        before, after = (average_precision_score(same, each) for each in (rows[:, 0], joint.decision_function(rows)))
        measured = f"on held-out accounts, average precision is {before:.3f} without it and {after:.3f} with it"
        if after < before + _LEAST_GAIN:
            return model, scored, f"It drops the network: {measured}."
        (of_score, of_likeness), constant = joint.coef_[0].tolist(), float(joint.intercept_[0])
        network = replace(self._final.network, joint=(of_score, of_likeness, constant))
        scored = [
            window._replace(predicates=with_embedded(window.predicates, network, values))
            for window, values in zip(scored, likenesses, strict=True)
        ]
        network = replace(network, joint=(of_score, of_likeness, constant - of_likeness * self._final.centre))
        return self._with(model, network), scored, f"It keeps the network: {measured}."

    def _with(self, model: Model, network: Network) -> Model:
        caps = model.caps | {"band": BAND_CAP} if self._keeps_bands else model.caps
        network = network if self._keeps_bands else replace(network, medians=[])
        rules = replace(model.rules, evidence=(*model.rules.evidence, *_RULES))
        return replace(model, caps=caps, browsing=replace(model.browsing or Browsing(), network=network), rules=rules)

    def _likeness(self, first: Indices, second: Indices) -> Floats:
        """Each pair's centred likeness, from the fold network that held it out. NaN where a side has no embedding."""
        values, scored_by = np.zeros(len(first)), self._corpus.scoring_network(first, second)
        for at, fold in enumerate(self._fold_networks):
            chosen = scored_by == at
            values[chosen] = likeness(fold.network, fold.embeddings, first[chosen], second[chosen]) - fold.centre
        return values


def _labelled(scored: ScoredWindow, likenesses: Floats) -> tuple[Array, Mask, Floats]:
    """As `ScoredWindow.labels`, for the pairs that have a likeness.

    In place of the predicates it gives two columns: the trees' log-odds, and the likeness. They are floats, which
    `labels` passes through although it declares `Predicates`.
    """
    known, rows = ~np.isnan(likenesses), np.column_stack([score_log_odds(scored.predicates), likenesses])
    return scored._replace(first=scored.first[known], second=scored.second[known], predicates=rows[known]).labels()
