"""Estimates precision and recall on the pairs that logins do not decide, by hiding logins that are known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Array
from stitch_core.learn.bias import Propensity

HIDDEN_SHARE = 0.5
_MOST_SIBLINGS = 3  # more are all hidden so seldom that their weight would only add noise


def hidings(accounts: Array, rounds: int) -> Iterator[Array]:
    """Masks of the nodes whose login to hide: a random half, then the other half."""
    generator = np.random.default_rng(0)
    for _ in range(rounds // 2):
        half = generator.random(len(accounts)) < HIDDEN_SHARE
        yield half & (accounts != 0)
        yield ~half & (accounts != 0)


class PairCounts(NamedTuple):
    """By logged-in node or by account, the share that it stands for of the whole site's undecided pairs."""

    right: Array
    wrong: Array
    true: Array

    def by_account(self, accounts: Array) -> "PairCounts":
        person = np.unique(accounts[accounts != 0], return_inverse=True)[1]
        return PairCounts(*(np.bincount(person, counts) for counts in self))


class VisitorWeights(NamedTuple):
    """By logged-in node, how many visitors it stands for. A pair stands for the product of its two sides."""

    shown: Array  # that log in
    stranger: Array  # that log in or not, as one side of a pair of two people
    holder: Array  # the same, in a pair of one person who has an account
    without_account: Array  # in a pair of one person who has none


def visitor_weights(accounts: Array, hidden: Array, propensity: Propensity) -> VisitorWeights:
    """A hidden node stands for the like visitors that never log in, and a shown one for those that do."""
    known = np.flatnonzero(accounts)
    hidden, anyone, holder = hidden[known], propensity.logs_in[known], propensity.holder_logs_in[known]
    shown = ~hidden / (1 - HIDDEN_SHARE)
    return VisitorWeights(
        shown,
        shown + hidden * (1 - anyone) / anyone / HIDDEN_SHARE,
        shown + hidden * (1 - holder) / holder / HIDDEN_SHARE,
        hidden / holder / HIDDEN_SHARE * np.sqrt(1 / propensity.account_share - 1),
    )


def _own_pairs(stands: VisitorWeights, pairs: Callable[[Array], Array]) -> Array:
    return pairs(stands.holder) - pairs(stands.shown) + pairs(stands.without_account)  # type: ignore[no-any-return]


def count_pairs(accounts: Array, hidden: Array, groups: Array, propensity: Propensity) -> PairCounts:
    """Weigh each pair of logged-in nodes by the number of like pairs in which a side never logs in."""
    known, stands = np.flatnonzero(accounts), visitor_weights(accounts, hidden, propensity)
    person, group = np.unique(accounts[known], return_inverse=True)[1], groups[known]
    both = np.unique(group << 32 | person, return_inverse=True)[1]

    def pairs(sets: Array, weights: Array) -> Array:
        return weights * (np.bincount(sets, weights)[sets] - weights) / 2

    return PairCounts(
        right=_own_pairs(stands, partial(pairs, both)),
        wrong=pairs(group, stands.stranger) - pairs(both, stands.stranger),
        true=_own_pairs(stands, partial(pairs, person)),
    )


def weigh_pairs(stands: VisitorWeights, first: Array, second: Array, same: Array) -> Array:
    """The weights of `count_pairs`, for single pairs. Their sides are numbered among the logged-in nodes."""

    def pairs(weights: Array) -> Array:
        return weights[first] * weights[second]

    return np.where(same, _own_pairs(stands, pairs), pairs(stands.stranger) - pairs(stands.shown))


class AccountCounts(NamedTuple):
    """By logged-in node, the visitors that never log in which it stands for, and which are given an account."""

    right: Array
    wrong: Array


def count_accounts(accounts: Array, hidden: Array, groups: Array, propensity: Propensity) -> AccountCounts:
    known, stands = np.flatnonzero(accounts), visitor_weights(accounts, hidden, propensity.of_people())
    own, group, hidden = accounts[known], groups[known], hidden[known]
    given = np.zeros(len(groups), accounts.dtype)
    given[group[~hidden]] = own[~hidden]
    right = own == given[group]
    # Hiding can take every login of that account out of the group, which never happens in production.
    logins = np.bincount(group, right, len(groups))[group] - (right & hidden)
    weights = (hidden & (given[group] != 0)) / (1 - HIDDEN_SHARE ** np.maximum(logins, 1))
    # A node's own logins in its group would bar a wrong account. A person without an account has none to do so.
    both = np.unique(group << 32 | np.unique(own, return_inverse=True)[1], return_inverse=True)[1]
    siblings = np.minimum(np.bincount(both)[both] - 1, _MOST_SIBLINGS)
    unbarred = stands.holder * (siblings == 0) + (stands.stranger - stands.holder) / HIDDEN_SHARE**siblings
    return AccountCounts(weights * right * stands.holder, weights * ~right * unbarred)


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
    """From counts by account. The fewer people have one, the more wrong pairs a single labelled one stands for."""
    right, wrong, true = counts
    claimed, linked_accounts = max(right.sum() + wrong.sum(), 1e-9), int((right + wrong > 1e-9).sum())
    precision, recall = right.sum() / claimed, right.sum() / max(true.sum(), 1e-9)
    # A wrong pair is shared between two accounts, which would hide half of its variance. And a run with no wrong
    # pair is not certain: it is given the variance of one that is yet to be seen.
    spread = (((1 - precision) * right - precision * wrong) ** 2 + (precision * wrong) ** 2).sum() / claimed**2
    unseen = (max(2, 1 / account_share) / max(linked_accounts, 1)) ** 2
    recall_spread = ((right - recall * true) ** 2).sum() / max(true.sum(), 1e-9) ** 2
    return Estimate(float(precision), float(recall), float(np.sqrt(spread + unseen)), float(np.sqrt(recall_spread)))
