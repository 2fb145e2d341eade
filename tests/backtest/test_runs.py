"""A few people, each on an address of their own, whose links can be followed by hand."""

import numpy as np
import pytest

from stitch_core.backtest.entries import Entry
from stitch_core.backtest.roster import roster_of
from stitch_core.backtest.runs import Replayer
from stitch_core.backtest.signals import COLUMNS
from stitch_core.backtest.timeline import timeline
from stitch_core.backtest.trial import backtest
from stitch_core.features import FEATURES
from stitch_core.learn.bias import Propensity
from stitch_core.model import LOGINS_ONLY
from stitch_core.settings import Settings
from tests.support.clicks import TODAY, address, click, decoded
from tests.support.models import ip_model
from tests.support.site import MemoryLog

PEOPLE = 40


def couples(day=0):
    """Each person logs in on a phone and a laptop, which meet on one address on `day`."""
    names = [(f"{device}-{n}", n) for n in range(PEOPLE) for device in ("phone", "laptop")]
    logins = [click(name, user_id=f"account-{n}") for name, n in names]
    return logins + [click(name, day, ip=address(n)) for name, n in names]


def replayer_of(records):
    log = MemoryLog(decoded(records))
    return Replayer(log, roster_of(log, Settings(), TODAY), Settings(), TODAY, 86_400)


def findings_of(records, model, folds=2):
    return backtest(replayer_of(records), [Entry("tested", "tested", model)], folds, None, lambda _: None)


def test_each_account_is_tested_once_by_a_model_that_never_saw_it():
    replayer, seen = replayer_of(couples()), []

    def learn(windows):
        seen.append(set(windows[-1].accounts.tolist()) - {0})
        return ip_model()

    backtest(replayer, [Entry("tested", "tested", learn)], 4, None, lambda _: None)
    accounts = replayer.roster.accounts
    held_out = [set(accounts[mask].tolist()) for mask in replayer.roster.folds(4)]
    assert [len(own) for own in held_out] == [10] * 4
    assert set().union(*held_out) == set(accounts.tolist())
    assert seen == [set(accounts.tolist()) - own for own in held_out]


def test_a_hidden_login_joins_nobody_without_evidence():
    replayer = replayer_of(couples())
    for graph in replayer.run(LOGINS_ONLY, replayer.roster.accounts != 0, timed=True).blind:
        first, second, _ = graph.published()
        assert len(first)
        assert not (graph.hidden[first] | graph.hidden[second]).any()


def test_regrouping_at_the_end_gives_what_a_blind_graph_reached_step_by_step():
    strays = [click(f"phone-{n}", 3, ip=address(n + 1)) for n in range(0, PEOPLE, 3)]
    replayer = replayer_of(couples(day=1) + strays)
    run = replayer.run(ip_model(), replayer.roster.accounts != 0, timed=True)
    for graph in run.blind:
        groups, named = run.regroup(graph.hidden).groups, graph.identities
        together = (named[:, None] == named) & (named != 0) | np.eye(len(named), dtype=bool)
        assert ((groups[:, None] == groups) == together).all()


def timeline_of(records):
    replayer = replayer_of(records)
    run = replayer.run(ip_model(), replayer.roster.accounts != 0, timed=True)
    return timeline([run], Propensity(np.full(len(replayer.roster.keys), 0.5), 1.0), 1.0)


def test_the_wait_runs_from_the_first_click_to_the_link():
    found = timeline_of(couples(day=2))
    assert (found.first_precision, found.taken_back, found.median_wait_s) == (1, 0, 2 * 86_400)
    assert (found.linked_within["1d"], found.linked_within["3d"]) == (0, 1)


def test_a_wrong_link_that_is_taken_back_still_counts_as_published():
    # Two strangers share one address, until each is seen on three others.
    guests = [click(f"guest-{n}", user_id=f"other-{n}", ip=address(100 + n // 2)) for n in range(PEOPLE)]
    moves = [click(f"guest-{n}", 2, ip=address(200 + 3 * n + k)) for n in range(PEOPLE) for k in range(3)]
    found = timeline_of(couples() + guests + moves)
    assert found.wrong_among_taken_back == 1
    assert found.taken_back == pytest.approx(1 - found.first_precision, abs=1e-3)
    assert found.taken_back == pytest.approx(1 / 3, abs=0.1)


def test_only_the_signal_that_a_model_reads_matters():
    neighbours = [click(f"phone-{n}", 1, ip=address(100 + n // 2)) for n in range(PEOPLE)]
    signals = findings_of(couples() + neighbours, ip_model()).signals
    assert signals.pop("ip") > 0.2
    assert set(signals.values()) == {0}


def test_every_feature_belongs_to_a_signal():
    assert {FEATURES[column] for columns in COLUMNS.values() for column in columns} == set(FEATURES)
