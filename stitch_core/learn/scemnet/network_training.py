"""The network's part in `train`: bands that propose pairs, the predicate SimEmbed, and whether either is kept."""

import dataclasses
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from stitch_core.base.types import Array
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
_BAND_CROWD = 4  # what a band's bits aim at
_LEAST_BAND_GAIN = 0.1  # in the accounts' own pairs that blocking finds
_LEAST_BAND_YIELD = 0.25  # how often their pairs are true, against the other candidates
_LEAST_GAIN = 0.01  # in average precision
_RULES = (Rule(1.0, (Literal("SimEmbed"),)), Rule(1.0, (Literal("SimEmbed", negated=True),), denies=True))


class ScaledNetwork:
    """A network with its embeddings of the whole corpus. Its likeness has a spread of 1, so that judges compare."""

    def __init__(self, network: Network, corpus: Corpus) -> None:
        self.embeddings = Embedder(network).embed(corpus.views)
        strangers = np.flatnonzero(~corpus.same)[:20_000]
        usual = likeness(network, self.embeddings, corpus.first[strangers], corpus.second[strangers])
        spread = float(usual.std()) or 1.0
        embedded = self.embeddings[self.embeddings["stamp"] != 0]
        bits = max(int(np.ceil(np.log2(len(embedded) / len(corpus.starts) / _BAND_CROWD))), 1)
        medians = np.median(projections(embedded[:: len(embedded) // 5000 + 1], BANDS * bits), axis=0)
        self.network = replace(
            network, output=(np.array(network.output) / spread).round(4).tolist(), medians=medians.tolist()
        )
        self.centre = float(usual.mean()) / spread

    def banded(self, start: int, count: int) -> Array:
        """The pairs that its bands propose among a window's slots."""
        profile_index, tokens = (
            ProfileIndex({Kind.BAND}),
            band_tokens(self.network, self.embeddings[start : start + count]),
        )
        profile_index.put(np.arange(count, dtype=np.uint64), np.zeros(count, TRAITS), tokens, by_expiry=False)
        slots = profile_index.refresh()
        blocks = Blocker(profile_index, {"band": BAND_CAP}, 1, Neighbours(profile_index, 0)).candidates(slots)
        return np.hstack([np.zeros((2, 0), np.int64), *map(np.stack, blocks)])


def banded_pairs(corpus: Corpus, judges: list[ScaledNetwork], start: int, count: int) -> Array:
    """The pairs of a window that the bands of their own judge propose."""
    found = [judge.banded(start, count) for judge in judges]
    return np.hstack([ends[:, corpus.judges(*ends + start) == at] for at, ends in enumerate(found)])


def _count(windows: list[Window], caps: dict[str, int]) -> Array:
    """How many candidates are an account's own, and how many there are."""
    left, right = np.hstack([window.accounts[np.stack(window.candidates(caps))] for window in windows])
    return np.array([((left == right) & (left != 0)).sum(), len(left)])


def _bands_help(without: Array, with_them: Array) -> bool:
    more_true, more_pairs = with_them / without - 1
    return bool(more_true > max(_LEAST_BAND_GAIN, _LEAST_BAND_YIELD * more_pairs))


def train_embedded(
    schedule: Schedule,
    windows: list[Window],
    plan: TrainingPlan,
    min_precision: float | None,
    advance: Callable[[float], None],
) -> Trained:
    """`train`, with a network where it helps."""
    windows = [window for window in windows if window.accounts.any()]
    if not windows:
        return train(windows, plan, min_precision, advance)
    browsing, verdicts = useful_browsing(windows, plan.caps, plan.neighbours) or Browsing(), []
    near = [window.with_neighbours(browsing.neighbours) for window in windows]
    require_enough_accounts(
        [WindowScorer(window, plan.caps, layered=False).first_lesson() for window in near]
    )  # refuses early
    student = NetworkTrainer(schedule, near, plan.caps, lambda share: advance(share / 2))

    def weigh(model: Model, scored: list[ScoredWindow]) -> tuple[Model, list[ScoredWindow]]:
        model, scored, verdict = student.join(model, scored)
        verdicts.append(verdict)
        return plan.weigh(model, scored)

    windows = [
        dataclasses.replace(window, banded=own.banded) for window, own in zip(windows, student.windows, strict=True)
    ]
    trained = train(windows, dataclasses.replace(plan, weigh=weigh), min_precision, lambda share: advance(share / 2))
    return dataclasses.replace(trained, verdict=verdicts[-1] if trained.estimate else "")


class NetworkTrainer:
    """Learns from the windows' candidates at once. `windows` then has those of the bands too, if they help."""

    def __init__(
        self, schedule: Schedule, windows: list[Window], caps: dict[str, int], advance: Callable[[float], None]
    ) -> None:
        self.windows, self._corpus, self._judges = windows, corpus_of(windows, caps, schedule.seed), []
        corpus, self._keeps_bands = self._corpus, False
        if not can_learn(corpus):
            return
        weights, no_features = (
            pretrain(corpus, schedule, lambda share: advance(share / 2)),
            np.zeros((len(corpus.same), 0)),
        )
        fit = cross_fit(corpus, weights, no_features, schedule, lambda share: advance(share / 2))
        # It has twice a judge's true pairs, and passes over them as often.
        network = JointTrainer(corpus, weights, no_features, (), schedule).learn(2 * fit.steps)
        self._final, *self._judges = (ScaledNetwork(each, corpus) for each in (network, *fit.judges))
        widened = [
            dataclasses.replace(window, banded=banded_pairs(corpus, self._judges, start, len(window.accounts)))
            for window, start in zip(windows, corpus.starts, strict=True)
        ]
        if _bands_help(_count(windows, caps), _count(widened, caps)):
            self.windows, self._keeps_bands = widened, True

    def join(self, model: Model, scored: list[ScoredWindow]) -> tuple[Model, list[ScoredWindow], str]:
        """The model and its pairs, with the network if that raises the held-out score; and what was decided."""
        if not self._judges:
            return model, scored, "It has no network: too few visitors with a login have URLs."
        likenesses = [
            self._likeness(own.first + at, own.second + at) for own, at in zip(scored, self._corpus.starts, strict=True)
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
            own._replace(predicates=with_embedded(own.predicates, network, values))
            for own, values in zip(scored, likenesses, strict=True)
        ]
        network = replace(network, joint=(of_score, of_likeness, constant - of_likeness * self._final.centre))
        return self._with(model, network), scored, f"It keeps the network: {measured}."

    def _with(self, model: Model, network: Network) -> Model:
        caps = model.caps | {"band": BAND_CAP} if self._keeps_bands else model.caps
        network = network if self._keeps_bands else replace(network, medians=[])
        rules = replace(model.rules, evidence=(*model.rules.evidence, *_RULES))
        return replace(model, caps=caps, browsing=replace(model.browsing or Browsing(), network=network), rules=rules)

    def _likeness(self, first: Array, second: Array) -> Array:
        values, judges = np.zeros(len(first)), self._corpus.judges(first, second)
        for at, judge in enumerate(self._judges):
            own = judges == at
            values[own] = likeness(judge.network, judge.embeddings, first[own], second[own]) - judge.centre
        return values


def _labelled(scored: ScoredWindow, likenesses: Array) -> tuple[Array, Array, Array]:
    """As `ScoredWindow.labels`, with the trees' log-odds and the likeness for predicates, where there is one."""
    known, rows = ~np.isnan(likenesses), np.column_stack([score_log_odds(scored.predicates), likenesses])
    return scored._replace(first=scored.first[known], second=scored.second[known], predicates=rows[known]).labels()
