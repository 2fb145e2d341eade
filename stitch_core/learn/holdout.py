"""Estimates precision and recall on the pairs that logins do not decide, by hiding logins that are known.

Inference runs with half of the logins hidden. A hidden visitor then looks like one that never logs in, but its account
is known, so its links can be checked. Each checked pair is weighted by the number of similar pairs on the whole site
that it stands for.

A node is a visitor's position in the arrays. Arrays "by logged-in node" have an entry only for the nodes with an
account, in the same order. A sibling is another node with the same account in the same group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Array, Floats, Indices, Keys, Mask
from stitch_core.learn.bias import Propensity

HIDDEN_SHARE = 0.5
_MOST_SIBLINGS = 3  # more siblings are so seldom all hidden at once that their weight would only add noise


def hidings(accounts: Keys, rounds: int) -> Iterator[Mask]:
    """For each round, a mask of the nodes whose login to hide: a random half, then the other half, and so on."""
    generator = np.random.default_rng(0)
    for _ in range(rounds // 2):
        half = generator.random(len(accounts)) < HIDDEN_SHARE
        yield half & (accounts != 0)
        yield ~half & (accounts != 0)


class PairCounts(NamedTuple):
    """Weighted numbers of undecided pairs, by logged-in node or by account. The sums estimate the whole site's.

    `right` and `wrong` count the pairs that were linked. `true` counts all pairs of one person, linked or not.
    """

    right: Floats
    wrong: Floats
    true: Floats

    def by_account(self, accounts: Keys) -> "PairCounts":
        person = np.unique(accounts[accounts != 0], return_inverse=True)[1]
        # numpy's stubs say that bincount gives integers, even with weights.
        sums: list[Array] = [np.bincount(person, counts) for counts in self]
        return PairCounts(*sums)


class VisitorWeights(NamedTuple):
    """By logged-in node, how many visitors it stands for. A pair's weight is the product of its two sides' weights."""

    shown: Floats  # only visitors that log in
    stranger: Floats  # all visitors, for a pair of two people
    holder: Floats  # all visitors, for a pair of one person who has an account
    without_account: Floats  # all visitors, for a pair of one person who has no account


def visitor_weights(accounts: Keys, hidden: Mask, propensity: Propensity) -> VisitorWeights:
    """A hidden node stands for similar visitors that never log in, and a shown node for those that do log in."""
    known = np.flatnonzero(accounts)
    hidden, anyone, holder = hidden[known], propensity.logs_in[known], propensity.holder_logs_in[known]
    shown = ~hidden / (1 - HIDDEN_SHARE)
    return VisitorWeights(
        shown,
        shown + hidden * (1 - anyone) / anyone / HIDDEN_SHARE,
        shown + hidden * (1 - holder) / holder / HIDDEN_SHARE,
        hidden / holder / HIDDEN_SHARE * np.sqrt(1 / propensity.account_share - 1),
    )


def _same_person_pairs(node_weights: VisitorWeights, pairs: Callable[[Floats], Floats]) -> Floats:
    """The weight of the undecided pairs of one person: all such pairs, less those in which both sides log in."""
    return pairs(node_weights.holder) - pairs(node_weights.shown) + pairs(node_weights.without_account)


def count_pairs(accounts: Keys, hidden: Mask, groups: Indices, propensity: Propensity) -> PairCounts:
    """Count right, wrong and true pairs, by logged-in node. `groups` was inferred without the `hidden` logins.

    Each pair of logged-in nodes is weighted by the number of similar pairs in which a side never logs in. Half of that
    weight goes to each of its nodes.
    """
    known, node_weights = np.flatnonzero(accounts), visitor_weights(accounts, hidden, propensity)
    person, group = np.unique(accounts[known], return_inverse=True)[1], groups[known]
    group_and_person = np.unique(group << 32 | person, return_inverse=True)[1]

    def pairs(sets: Indices, weights: Floats) -> Floats:
        return weights * (np.bincount(sets, weights)[sets] - weights) / 2

    return PairCounts(
        right=_same_person_pairs(node_weights, partial(pairs, group_and_person)),
        wrong=pairs(group, node_weights.stranger) - pairs(group_and_person, node_weights.stranger),
        true=_same_person_pairs(node_weights, partial(pairs, person)),
    )


def weigh_pairs(node_weights: VisitorWeights, first: Indices, second: Indices, same: Mask) -> Floats:
    """The weight that `count_pairs` gives to each of these pairs. `first` and `second` number the logged-in nodes."""

    def pairs(weights: Floats) -> Floats:
        return weights[first] * weights[second]

    return np.where(
        same, _same_person_pairs(node_weights, pairs), pairs(node_weights.stranger) - pairs(node_weights.shown)
    )


class AccountCounts(NamedTuple):
    """Weighted numbers of visitors that never log in and are given the right or a wrong account, by logged-in node."""

    right: Floats
    wrong: Floats


def count_accounts(accounts: Keys, hidden: Mask, groups: Indices, propensity: Propensity) -> AccountCounts:
    """Count how often a hidden node lands in the group of its own account, and how often in another account's."""
    known, node_weights = np.flatnonzero(accounts), visitor_weights(accounts, hidden, propensity.of_people())
    true_account, group, hidden = accounts[known], groups[known], hidden[known]
    given = np.zeros(len(groups), accounts.dtype)
    given[group[~hidden]] = true_account[~hidden]
    right = true_account == given[group]
    # Hiding can remove every login of the given account from the group, which never happens in production. The weights
    # make up for those rounds.
    logins = np.bincount(group, right, len(groups))[group] - (right & hidden)
    weights = (hidden & (given[group] != 0)) / (1 - HIDDEN_SHARE ** np.maximum(logins, 1))
    # A sibling that is shown keeps a wrong account out of the group. A person without an account has no such
    # protection, so the rounds in which all siblings are hidden stand for those people.
    group_and_person = np.unique(group << 32 | np.unique(true_account, return_inverse=True)[1], return_inverse=True)[1]
    siblings = np.minimum(np.bincount(group_and_person)[group_and_person] - 1, _MOST_SIBLINGS)
    unbarred = (
        node_weights.holder * (siblings == 0) + (node_weights.stranger - node_weights.holder) / HIDDEN_SHARE**siblings
    )
    return AccountCounts(weights * right * node_weights.holder, weights * ~right * unbarred)


@dataclass(frozen=True)
class Estimate:
    precision: float
    recall: float
    precision_error: float  # one standard error
    recall_error: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def estimate(counts: PairCounts, account_share: float = 1.0) -> Estimate:
    """Precision and recall with their standard errors, from counts by account.

    The lower `account_share` is, the more wrong pairs a single labelled one stands for, and the larger the error.
    """
    right, wrong, true = counts
    claimed, linked_accounts = max(right.sum() + wrong.sum(), 1e-9), int((right + wrong > 1e-9).sum())
    precision, recall = right.sum() / claimed, right.sum() / max(true.sum(), 1e-9)
    # A wrong pair is split between two accounts, which would hide half of its variance, so it is added again. And
    # finding no wrong pair does not make precision certain: `unseen` is the variance of one more wrong pair.
    spread = (((1 - precision) * right - precision * wrong) ** 2 + (precision * wrong) ** 2).sum() / claimed**2
    unseen = (max(2, 1 / account_share) / max(linked_accounts, 1)) ** 2
    recall_spread = ((right - recall * true) ** 2).sum() / max(true.sum(), 1e-9) ** 2
    return Estimate(float(precision), float(recall), float(np.sqrt(spread + unseen)), float(np.sqrt(recall_spread)))
