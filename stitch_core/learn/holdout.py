"""Estimates precision and recall on the pairs that logins do not decide, by hiding logins that are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stitch_core.arrays import Array
from stitch_core.learn.bias import Propensity

HIDDEN_SHARE = 0.5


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


def count_pairs(accounts: Array, hidden: Array, groups: Array, propensity: Propensity) -> PairCounts:
    """Weigh each pair of logged-in nodes by the number of like pairs in which a side never logs in."""
    known = np.flatnonzero(accounts)
    person = np.unique(accounts[known], return_inverse=True)[1]
    group = groups[known]
    both = np.unique(group << 32 | person, return_inverse=True)[1]
    hidden, anyone, holder = hidden[known], propensity.logs_in[known], propensity.holder_logs_in[known]

    shown = ~hidden / (1 - HIDDEN_SHARE)
    as_stranger = shown + hidden * (1 - anyone) / anyone / HIDDEN_SHARE
    as_holder = shown + hidden * (1 - holder) / holder / HIDDEN_SHARE
    without_account = hidden / holder / HIDDEN_SHARE * np.sqrt(1 / propensity.account_share - 1)

    def pairs(sets: Array, weights: Array) -> Array:
        return weights * (np.bincount(sets, weights)[sets] - weights) / 2

    def own_pairs(sets: Array) -> Array:
        return pairs(sets, as_holder) - pairs(sets, shown) + pairs(sets, without_account)  # type: ignore[no-any-return]

    return PairCounts(own_pairs(both), pairs(group, as_stranger) - pairs(both, as_stranger), own_pairs(person))


@dataclass(frozen=True)
class Estimate:
    precision: float
    recall: float
    precision_error: float  # one standard error
    recall_error: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def estimate(counts: PairCounts) -> Estimate:
    """From counts by account."""
    right, wrong, true = counts
    claimed, linked_accounts = max(right.sum() + wrong.sum(), 1e-9), int((right + wrong > 1e-9).sum())
    precision, recall = right.sum() / claimed, right.sum() / max(true.sum(), 1e-9)
    # A wrong pair is shared between two accounts, which would hide half of its variance. And a run with no wrong
    # pair is not certain: it is given the variance of one that is yet to be seen.
    spread = (((1 - precision) * right - precision * wrong) ** 2 + (precision * wrong) ** 2).sum() / claimed**2
    unseen = (2 / max(linked_accounts, 1)) ** 2
    recall_spread = ((right - recall * true) ** 2).sum() / max(true.sum(), 1e-9) ** 2
    return Estimate(float(precision), float(recall), float(np.sqrt(spread + unseen)), float(np.sqrt(recall_spread)))
