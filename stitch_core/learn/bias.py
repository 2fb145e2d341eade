"""Corrects for who logs in.

A pair is labelled when both sides log in. That takes one person with an account for a true pair and two for a false
one, so labels flatter precision. Busy visitors also log in more often, and are easier to match.
"""

from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from stitch_core.base.types import Array

_LEAST_CHANCE = 0.01
_LEAST_PAIRS = 200
# Where people's readiness to log in is spread evenly, two quiet visitors of one person both log in as often as if only
# this part of the people with an account had one.
_UNEVEN_READINESS = 0.75


class Propensity(NamedTuple):
    logs_in: Array  # by node, the chance that a visitor as busy logs in
    account_share: float  # of people

    @property
    def holder_logs_in(self) -> Array:
        """The same chance, for a visitor whose person has an account."""
        return np.minimum(self.logs_in / self.account_share, 1)

    def of_people(self) -> "Propensity":
        """For counting people, and not pairs. No kind of visitor logs in more often than people have an account."""
        return self._replace(account_share=max(self.account_share, float(self.logs_in.max())))


def login_chances(activity: Array, accounts: Array) -> Array:
    """A rising curve over a few bands of activity, in half hours. A node with none is no visitor."""
    bands = np.log2(np.clip(activity, 1, np.quantile(activity[activity > 0], 0.95))).astype(int)
    curve = IsotonicRegression(y_min=_LEAST_CHANCE, y_max=1).fit(bands[activity > 0], accounts[activity > 0] != 0)
    return np.asarray(curve.predict(bands))


def account_share(accounts: Array, chances: Array, first: Array, second: Array, scores: Array) -> float:
    """The share of people with an account, from how often the likeliest partners of a logged-in visitor log in too.

    A stranger logs in with its usual chance, and so to another account. A visitor of the same person is known to have
    an account, which makes its chance 1 / share times the usual. It is also likelier to be of someone who logs in
    readily, so the estimate falls below the true share. That is as it should be for weighing pairs.
    """
    known, partner, scores = np.append(first, second), np.append(second, first), np.tile(scores, 2)
    order = np.flatnonzero(accounts[known])
    order = order[np.argsort(-scores[order], kind="stable")]
    order = order[: max(int((scores[order] >= 0.8).sum()), _LEAST_PAIRS)]
    known, partner = known[order], partner[order]
    same, other = (
        accounts[partner] == accounts[known],
        (accounts[partner] != accounts[known]) & (accounts[partner] != 0),
    )
    estimate = (chances[partner].sum() - other.sum()) / max(same.sum(), 1)
    # Two busy accounts on one address can swamp that. But the share is at least as high as any visitor's chance.
    return float(np.clip(estimate, _UNEVEN_READINESS * chances.max(), 1))


def unbiased(scores: Array, account_share: float) -> Array:
    """Probabilities among labelled pairs, as they are among all: the odds times the share with an account."""
    return scores * account_share / (scores * account_share + 1 - scores)
