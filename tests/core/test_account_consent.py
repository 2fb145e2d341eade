"""Consent that comes with a login and no visitor."""

from itertools import permutations

import pytest

from stitch_core.clicks.hashes import id_hash
from stitch_core.messages import Tally
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from stitch_core.window.clock import census
from tests.support.clicks import CAFE, HOME, OFFICE, TODAY, click, decoded, passers
from tests.support.operated import Operated
from tests.support.site import Site, told
from tests.support.stages import Restarting, Running
from tests.support.views import final_view

HISTORY = [
    click("phone", ip=HOME, user_id="ann"),
    click("laptop", ip=CAFE, user_id="ann"),
    click("at-home", ip=HOME),
    click("at-cafe", ip=CAFE),
]
LINKED, BY_LOGIN = [["at-cafe", "at-home", "laptop", "phone"]], [["laptop", "phone"]]
shapes = pytest.mark.parametrize(("partitions", "host"), [(1, Running), (3, Restarting)])


def said(consent, day=0, minute=700):
    return click(None, day, minute, user_id="ann", consent=consent)


def profiled(site, *visitors):
    profiles = site.matches[0].stage.shards[0].scorer.index.profiles
    return [visitor for visitor in visitors if id_hash(visitor) in profiles.keys[profiles.slots()].tolist()]


@shapes
def test_a_refusal_covers_the_accounts_visitors_and_those_that_log_in_later(partitions, host):
    site = Operated(partitions=partitions, host=host)
    site.send(*HISTORY, click("tablet", ip=OFFICE), click("at-work", ip=OFFICE))
    assert site.groups == [*LINKED, ["at-work", "tablet"]]
    assert sorted(told(site.send(said(False)))) == [("split", "consent", "at-cafe"), ("split", "consent", "at-home")]
    site.send(click("tablet", 1, ip=OFFICE, user_id="ann"), click("phone", 1, ip=HOME))
    assert site.groups == [["laptop", "phone", "tablet"]]
    assert profiled(site, "phone", "laptop", "tablet", "at-home") == ["at-home"]
    view = final_view(site.graph.stage)
    assert "account has refused consent" in view.explain("phone", "at-home")["why"]


@shapes
@pytest.mark.parametrize(
    ("grant", "groups"),
    [(said(True, 1), LINKED), (click("phone", 1, consent=True), [["at-home", "laptop", "phone"]])],
    ids=["the account's", "a visitor's"],
)
def test_a_later_grant_counts_only_the_clicks_from_then_on(partitions, host, grant, groups):
    site = Operated(partitions=partitions, host=host)
    site.send(*HISTORY, said(False))
    site.send(grant)
    assert site.groups == BY_LOGIN
    site.send(click("phone", 2, ip=HOME), click("laptop", 2, ip=CAFE))
    assert site.groups == groups


def test_an_accounts_grant_does_not_outrank_a_visitors_refusal():
    site = Site()
    site.send(*HISTORY, click("phone", minute=650, consent=False), said(False))
    site.send(said(True, 1), click("phone", 2, ip=HOME), click("laptop", 2, ip=CAFE))
    assert site.groups == [["at-cafe", "laptop", "phone"]]


@pytest.mark.parametrize("grant_minute", [699, 700])
def test_a_refusal_holds_in_any_order_of_arrival(grant_minute):
    for order in permutations([HISTORY[:2], HISTORY[2:], [said(False)], [said(True, minute=grant_minute)]]):
        site = Operated(partitions=2)
        for records in order:
            site.send(*records)
        assert (site.groups, profiled(site, "phone", "laptop")) == (BY_LOGIN, [])


def test_a_refusal_takes_back_links_from_before_the_window_and_outlasts_the_retention():
    site = Site(window_days=3, retention_days=20)
    site.send(*HISTORY, *passers(0))
    site.wait(10)
    site.send(said(False, 10))
    assert site.groups == BY_LOGIN
    site.wait(50)
    site.send(click("phone", 50, ip=HOME, user_id="ann"), click("at-home", 50, ip=HOME))
    assert site.groups == []


def test_a_statement_is_counted_once_though_every_partition_hears_it():
    clicks = decoded([said(False), said(False), said(True)])
    steps = (ProfileStage(Settings()).step([census(clicks, TODAY), part]) for part in clicks.split(3))
    tallies = [output for outputs in steps for output in outputs if isinstance(output, Tally)]
    assert (sum(tally.accepted for tally in tallies), sum(tally.duplicate for tally in tallies)) == (2, 1)
