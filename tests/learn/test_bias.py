"""People with three visitors each, of whom only some have an account, and busy visitors log in more."""

import numpy as np
import pytest

from stitch_core.learn.bias import Propensity, account_share, login_chances
from stitch_core.learn.holdout import PairCounts, count_pairs, estimate, hidings

PEOPLE = 30_000


def population(share):
    generator = np.random.default_rng(1)
    person = np.repeat(np.arange(PEOPLE), 3)
    activity = generator.choice([1, 8], len(person))
    logs_in = (generator.random(PEOPLE) < share)[person] & (generator.random(len(person)) < 0.3 + activity / 20)
    return person, activity, np.where(logs_in, person + 1, 0).astype(np.uint64)


@pytest.mark.parametrize("share", [0.2, 0.6, 1.0])
def test_the_share_with_an_account_is_found_even_from_pairs_that_are_partly_wrong(share):
    person, activity, accounts = population(share)
    first = np.arange(0, len(person) - 3, 3)
    second = np.where(first % 5 == 0, first + 3, first + 1)
    found = account_share(accounts, login_chances(activity, accounts), first, second, np.ones(len(first)))
    assert found == pytest.approx(share, rel=0.06)


def test_hidden_logins_give_the_precision_of_the_pairs_that_logins_do_not_decide():
    person, activity, accounts = population(0.4)
    groups = np.where(person % 20 == 0, person + 1, person)
    propensity = Propensity(login_chances(activity, accounts), 0.4)
    counts = [count_pairs(accounts, hidden, groups, propensity).by_account(accounts) for hidden in hidings(accounts, 4)]
    found = estimate(PairCounts(*np.mean(counts, axis=0)))
    # Twenty people have 60 pairs of their own, 10% of them decided, and the two who are joined have 9 wrong ones.
    assert found.precision == pytest.approx(54 / (54 + 9), abs=0.03)
    assert found.recall == pytest.approx(1)
