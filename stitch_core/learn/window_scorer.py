"""A window's pairs, scored in batch by the same layers that the match stage runs."""

import numpy as np

from stitch_core.base.types import Array
from stitch_core.features.group import GROUP_FEATURES
from stitch_core.features.pair import FEATURES
from stitch_core.learn import bias
from stitch_core.learn.training_pairs import TrainingPairs
from stitch_core.learn.tuning import ScoredWindow
from stitch_core.learn.windows import Window
from stitch_core.match.layer import Moves
from stitch_core.match.score import predicates_that_matter
from stitch_core.match.stack import Stack
from stitch_core.model.model import Cut, Model


class WindowScorer:
    """One window, scored by as many layers as have been learned."""

    def __init__(self, window: Window, caps: dict[str, int], *, layered: bool) -> None:
        self.window, self.stack = window, Stack(window.profile_index, layered=layered)
        self.first, self.second = window.candidates(caps)
        self._accounts = [window.accounts]  # of each level's nodes
        self._slots = self.first[:0]  # of the top's pairs that wait for a score

    def first_lesson(self) -> TrainingPairs:
        window, first, second = self.window, self.first, self.second
        left, right = window.accounts[first], window.accounts[second]
        return TrainingPairs(left, right, lambda own: window.describe(first[own], second[own]), window.site)

    def weigh_logins(self, scores: Array) -> None:
        """Estimate who logs in, from the scores for the first lesson."""
        window = self.window
        activity = window.profile_index.profiles.rows["half_hours"][: len(window.linkable)] * window.linkable
        chances = bias.login_chances(activity, window.accounts)
        own = window.linkable[self.first] & window.linkable[self.second]
        share = window.account_share or bias.account_share(
            window.accounts, chances, self.first[own], self.second[own], scores[own]
        )
        self.propensity = bias.Propensity(chances, share)

    def next_lesson(self, cut: Cut) -> TrainingPairs:
        """Add a layer. A group takes the account of one of its visitors, which is right as often as they agree."""
        nodes, layer = self.stack.top.nodes.slots(), self.stack.add(cut)
        _, slots = layer.regroup(Moves(nodes, nodes[:0]))
        accounts, known = np.zeros(layer.nodes.span, np.uint64), np.flatnonzero(self._accounts[-1])
        accounts[layer.parents[known] - 1] = self._accounts[-1][known]
        self._accounts.append(accounts)
        self._slots = slots
        left, right = accounts[layer.pairs.ends[slots]].T
        return TrainingPairs(left, right, lambda own: layer.describe(slots[own]), self.window.site)

    def drop_layer(self) -> None:
        del self.stack.layers[-1], self._accounts[-1]

    def take(self, scores: Array) -> None:
        """The scores for the last lesson."""
        if self.stack.layers:
            self.stack.layers[-1].rescore(self._slots, scores)
        else:
            kept = scores >= self.stack.least_score
            self.stack.rescore(self.first[:0], self.first[kept], self.second[kept], scores[kept])

    def scored(self, model: Model) -> ScoredWindow:
        first, second, scores = self.stack.pairs(self.stack.top.nodes.slots())
        own = self.window.linkable[first] & self.window.linkable[second]
        pairs = predicates_that_matter(model, self.window.profile_index, first[own], second[own], scores[own])
        return self.with_pairs(*pairs)

    def with_pairs(self, first: Array, second: Array, predicates: Array) -> ScoredWindow:
        window = self.window
        return ScoredWindow(
            window.accounts, first, second, predicates, self.propensity, window.profile_index.days, window.early
        )


def weigh_logins(studies: list[WindowScorer], scores: list[Array]) -> float:
    """Estimate who logs in, in each study. Gives the share of people with an account, which whole windows tell best."""
    for study, own in zip(studies, scores, strict=True):
        study.weigh_logins(own)
    whole = [study for study in studies if not study.window.early] or studies
    logins = [np.count_nonzero(study.window.accounts) for study in whole]
    share = float(np.average([study.propensity.account_share for study in whole], weights=logins))
    for study in studies:
        study.propensity = study.propensity._replace(account_share=share)
    return share


def scored_by(model: Model, window: Window) -> ScoredWindow:
    """The window's pairs under a model with trees, which must not have learned from it."""
    assert model.forest
    study = WindowScorer(window.under(model.browsing), model.caps, layered=bool(model.layers))
    scores = study.first_lesson().scores(model.forest, FEATURES)
    study.weigh_logins(scores)
    study.take(scores)
    for layer in model.layers:
        study.take(study.next_lesson(layer.cut).scores(layer.forest, GROUP_FEATURES))
    return study.scored(model)
