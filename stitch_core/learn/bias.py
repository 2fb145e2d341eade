"""Corrects for who logs in.

A pair is labelled when both sides log in. A true pair needs only one person with an account for that, and a false pair
needs two, so the labels overstate precision. Busy visitors also log in more often, and are easier to match.
"""

from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from stitch_core.base.types import Floats, Indices, Integers, Keys

_LEAST_CHANCE = 0.01
_LEAST_PAIRS = 200
# If people's readiness to log in is spread evenly from never to always, two quiet visitors of one person both log in
# more often than their own chances suggest. To allow for that, the share of people with an account is multiplied by
# this factor.
_UNEVEN_READINESS = 0.75


class Propensity(NamedTuple):
    """How likely each visitor is to log in, and the share of people who have an account."""

    logs_in: Floats  # by node, the chance that a visitor with the same activity logs in
    account_share: float  # the share of people who have an account

    @property
    def holder_logs_in(self) -> Floats:
        """By node, the chance of logging in, given that the visitor's person has an account."""
        chances: Floats = np.minimum(self.logs_in / self.account_share, 1)
        return chances

    def of_people(self) -> "Propensity":
        """The propensity to use when counting people rather than pairs.

        The share with an account is raised to the highest chance of logging in, since a login needs an account.
        """
        return self._replace(account_share=max(self.account_share, float(self.logs_in.max())))


def login_chances(activity: Integers, accounts: Keys) -> Floats:
    """By node, the chance of logging in: a rising curve, fitted over a few bands of `activity`.

    `activity` counts the half hours with a click. A node with none is not a visitor, and is left out of the fit.
    """
    bands = np.log2(np.clip(activity, 1, np.quantile(activity[activity > 0], 0.95))).astype(int)
    curve = IsotonicRegression(y_min=_LEAST_CHANCE, y_max=1).fit(bands[activity > 0], accounts[activity > 0] != 0)
    return np.asarray(curve.predict(bands))


def account_share(accounts: Keys, chances: Floats, first: Indices, second: Indices, scores: Floats) -> float:
    """Estimate the share of people with an account, from how often a logged-in visitor's best partners log in too.

    A partner that is a stranger logs in with the usual chance, and then to another account. One that is the same
    person is known to have an account, so it logs in 1 / share times as often as usual. That person is also
    likelier to be someone who logs in readily, so the estimate falls below the true share. The lower figure is the
    right one for weighing pairs.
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
    # Two busy accounts on one address can distort the estimate, so the highest chance of logging in sets a floor.
    return float(np.clip(estimate, _UNEVEN_READINESS * chances.max(), 1))


def unbiased(scores: Floats, account_share: float) -> Floats:
    """Turn probabilities among labelled pairs into probabilities among all pairs: the odds times `account_share`."""
    return scores * account_share / (scores * account_share + 1 - scores)
