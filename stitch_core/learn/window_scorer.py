"""A window's pairs, scored in batch by the same layers that the match stage runs."""

from collections.abc import Callable

import numpy as np

from stitch_core.base.pauses import without_pausing
from stitch_core.base.types import FeatureRows, Floats, Indices, Keys, Predicates, Slots
from stitch_core.features.group import GROUP_FEATURES
from stitch_core.features.pair import FEATURES
from stitch_core.learn import bias
from stitch_core.learn.moments import MomentNodes, by_moment
from stitch_core.learn.training_pairs import TrainingPairs
from stitch_core.learn.tuning import ScoredWindow, ShardOfMoment
from stitch_core.learn.windows import Window, prefer_late
from stitch_core.match.layer import GroupLinks, as_scores
from stitch_core.match.pair_values import ranks_of
from stitch_core.match.score import measure_pairs, predicates_that_matter
from stitch_core.match.stack import Stack
from stitch_core.model.model import Cut, Model


class WindowScorer:
    """Scores one window's pairs a level at a time, so that training can learn each forest from the level below.

    The calls come in this order:
    1. `visitor_pairs` gives the pairs of visitors. Their scores go to `weigh_logins`, then to `set_scores`.
    2. For each layer, `add_layer` gives the pairs of groups. `set_scores` keeps the layer, or `drop_layer` undoes it.
    3. `scored` gives the pairs of visitors as the top level scores them.
    """

    propensity: bias.Propensity  # set by `weigh_logins`

    def __init__(self, window: Window, caps: dict[str, int], *, layered: bool, early_weight: float = 1.0) -> None:
        self.window, self.stack = window, Stack(window.profile_index, layered=layered)
        self.first, self.second = window.candidates(caps)
        self._weight = early_weight if window.early else 1.0
        self._accounts = [window.accounts]  # for each level, the account of each node

    @property
    def early(self) -> bool:
        return self.window.early

    def visitor_pairs(self) -> TrainingPairs:
        window, first, second = self.window, self.first, self.second
        left, right = window.accounts[first], window.accounts[second]
        return self._training_pairs(left, right, lambda at: window.describe(first[at], second[at]))

    def add_layer(self, cut: Cut) -> TrainingPairs:
        """Add a layer that pools the top level's nodes at `cut`, and return its pairs of groups.

        A group is labelled with the account of any one of its visitors. That is right as often as its visitors agree.
        """
        nodes, keys = self.stack.top_nodes(), self.window.profile_index.profiles.keys
        below = nodes[np.argsort(keys[nodes])] if self.stack.layers else nodes
        layer = self.stack.add(cut)
        groups = without_pausing(layer.grouping.follow(nodes, nodes[:0])).changed
        accounts, known = np.zeros_like(self._accounts[-1]), below[self._accounts[-1][below] != 0]
        accounts[layer.grouping.groups_of(known)] = self._accounts[-1][known]
        self._accounts.append(accounts)
        # Examples are drawn by position, so the links are put in the order of their keys, which slots do not affect.
        groups = groups[np.argsort(keys[groups])]
        links = layer.links(groups, ranks_of(groups, len(accounts)))
        # Those of one place come together, as they then have fewer profiles to unpack.
        places = self.window.profile_index.profiles.rows["cube"]
        order = np.lexsort((keys[links.second], keys[links.first], places[links.first]))
        self._links = links = GroupLinks._make(column[order] for column in links)
        first, second = links.first[links.needs_score], links.second[links.needs_score]
        return self._training_pairs(accounts[first], accounts[second], lambda at: layer.describe(first[at], second[at]))

    def _training_pairs(self, left: Keys, right: Keys, describe: Callable[[Indices], FeatureRows]) -> TrainingPairs:
        return TrainingPairs(left, right, describe, self.window.site, self._weight, self.window.moment)

    def drop_layer(self) -> None:
        del self.stack.layers[-1], self._accounts[-1]

    def set_scores(self, scores: Floats) -> None:
        """Store the scores of the pairs that `visitor_pairs` or `add_layer` last returned. Call it once for each."""
        if self.stack.layers:
            first, second, link_scores, needs_score = self._links
            link_scores[needs_score] = as_scores(scores)
            self.stack.layers[-1].pairs.add(first, second, link_scores)
        else:
            kept = scores >= self.stack.least_score
            self.stack.base.add(self.first[kept], self.second[kept], as_scores(scores[kept]))

    def scored(self, model: Model) -> ScoredWindow:
        """The pairs of linkable visitors that matter under `model`, with the top level's scores."""
        nodes, index = self.stack.top_nodes(), self.window.profile_index
        first, second, scores = self.stack.pairs(nodes, ranks_of(self.stack.visitors(nodes).items, index.profiles.span))
        linkable = self.window.linkable[first] & self.window.linkable[second]
        first, second, scores = first[linkable], second[linkable], scores[linkable]
        predicates = measure_pairs(model, index, first, second)
        return self.with_pairs(*predicates_that_matter(model, index, first, second, scores, predicates))

    def with_pairs(self, first: Slots, second: Slots, predicates: Predicates) -> ScoredWindow:
        window = self.window
        shard = None if window.moment is None else ShardOfMoment(window.moment, window.visitors)
        return ScoredWindow(
            window.accounts, first, second, predicates, self.propensity, window.days, window.early, shard
        )


def weigh_logins(scorers: list[WindowScorer], scores: list[Floats]) -> float:
    """Set each scorer's `propensity`, and return the share of people with an account.

    All scorers get the same share: the mean over the late windows, which measure it best, weighted by their logins.
    """
    for shards in by_moment(scorer.window.moment for scorer in scorers):
        _weigh_moment([scorers[at] for at in shards], [scores[at] for at in shards])
    late = prefer_late(scorers)
    logins = [np.count_nonzero(scorer.window.accounts) for scorer in late]
    share = float(np.average([scorer.propensity.account_share for scorer in late], weights=logins))
    for scorer in scorers:
        scorer.propensity = scorer.propensity._replace(account_share=share)
    return share


def _weigh_moment(scorers: list[WindowScorer], scores: list[Floats]) -> None:
    """Estimate who logs in from all the shards of one moment, given the scores of their `visitor_pairs`."""
    windows, pairs = [scorer.window for scorer in scorers], []
    nodes = MomentNodes([window.visitors for window in windows])
    accounts = nodes.column([window.accounts for window in windows])
    activity = [
        each.profile_index.profiles.rows["half_hours"][: len(each.linkable)] * each.linkable for each in windows
    ]
    chances = bias.login_chances(nodes.column(activity), accounts)
    for scorer, shard_scores in zip(scorers, scores, strict=True):
        window, first, second = scorer.window, scorer.first, scorer.second
        has_login = (window.accounts[first] != 0) | (window.accounts[second] != 0)
        telling = has_login & window.linkable[first] & window.linkable[second]
        pairs.append((first[telling], second[telling], shard_scores[telling]))
    share = windows[0].account_share or bias.account_share(accounts, chances, *nodes.pairs(pairs))
    for scorer, own in zip(scorers, nodes.of_slots, strict=True):
        scorer.propensity = bias.Propensity(chances[own], share)


def scored_by(model: Model, window: Window) -> ScoredWindow:
    """Score a window with a finished model. The model must have trees, and must not have learned from this window."""
    assert model.forest
    scorer = WindowScorer(window.under(model.browsing), model.caps, layered=bool(model.layers))
    scores = scorer.visitor_pairs().scores(model.forest, FEATURES)
    _weigh_moment([scorer], [scores])
    scorer.set_scores(scores)
    for layer in model.layers:
        scorer.set_scores(scorer.add_layer(layer.cut).scores(layer.forest, GROUP_FEATURES))
    return scorer.scored(model)
