"""Estimates how many people the visitors are, also where no model can say which visitors belong together.

Each person has one busiest visitor, so it is enough to count those. A visitor that logged in shows whether its account
has a busier one. A busier one may exist and not have logged in, so each that is seen also stands for those unseen.
Counting the busiest keeps that correction small, since busy visitors log in most often.
"""

import numpy as np

from stitch_core.base.arrays import run_starts
from stitch_core.base.types import Floats, Indices
from stitch_core.evaluate.backtest.estimates import LoginWeights
from stitch_core.evaluate.backtest.findings import ERRORS_IN_INTERVAL, Headcount
from stitch_core.evaluate.backtest.roster import Roster

# Bounds on a sibling's chance of logging in. Below a half, a large account's terms would grow without limit. And
# nobody is sure to log in.
_LEAST_CHANCE, _MOST_CHANCE = 0.5, 0.85
_METHOD_ERROR = 0.1  # relative; how far the estimate typically is from the truth on simulated sites of 2,500 people


def headcount(roster: Roster, weights: LoginWeights) -> Headcount:
    """Crawlers and cookie-less bots are left out. There are at least as many people as accounts."""
    known = np.flatnonzero(roster.labels)
    known = known[np.lexsort((-roster.half_hours[known], roster.labels[known]))]
    person = np.unique(roster.labels[known], return_inverse=True)[1]
    starts = run_starts(person)
    stands_for, humans = 1 / weights.propensity.logs_in[known], int((~roster.crawlers & ~roster.bots).sum())

    def people_by_account(account_share: float) -> Floats:
        chances = weights.propensity._replace(account_share=account_share).holder_logs_in[known]
        is_busiest = _products_before(1 - 1 / np.clip(chances, _LEAST_CHANCE, _MOST_CHANCE), starts)
        return np.bincount(person, stands_for * is_busiest) * humans / stands_for.sum()  # type: ignore[no-any-return]

    share, visitors = weights.propensity.account_share, np.bincount(person, stands_for) / stands_for.sum()
    people = people_by_account(share)
    value = float(np.clip(people.sum(), len(people), humans))
    sampling_error = np.linalg.norm(people - people.sum() * visitors)
    share_error = abs(people_by_account(min(share * (1 + weights.share_error), 1)).sum() - people.sum())
    margin = np.exp(ERRORS_IN_INTERVAL * np.linalg.norm([sampling_error / value, share_error / value, _METHOD_ERROR]))
    return Headcount(round(value), max(round(value / margin), len(people)), min(round(value * margin), humans))


def _products_before(factors: Floats, starts: Indices) -> Floats:
    """By position, the product of the factors from its run's start up to, and without, its own. All are negative."""
    logs = np.log(-factors)
    before = np.cumsum(logs) - logs
    return (-1.0) ** (np.arange(len(factors)) - starts) * np.exp(before - before[starts])  # type: ignore[no-any-return]
