import numpy as np
import pytest
from msgspec.structs import replace

from stitch_core.browsing.reader import Browsing
from stitch_core.clicks.hashes import id_hash
from stitch_core.messages import Erasure
from tests.support.clicks import CAFE, HOME, click, decoded, passers
from tests.support.models import ip_model
from tests.support.operated import Operated, holders
from tests.support.site import told
from tests.support.stages import Restarting, Running, contents

HISTORY = [
    click("anns-phone", ip=HOME, user_id="ann@example.com"),
    click("anns-laptop", minute=30, ip=CAFE, user_id="ann@example.com"),
    click("anns-laptop", minute=900, ip=CAFE),
    click("tablet", ip=HOME),
    click("bobs-phone", user_id="bob"),
    *passers(0),
]
ANNS = ("anns-laptop", "anns-phone")
shapes = pytest.mark.parametrize(("partitions", "host"), [(1, Running), (3, Restarting)])


@shapes
def test_a_login_and_its_devices_leave_every_table_and_its_guests_are_unlinked(partitions, host):
    site = Operated(partitions=partitions, host=host)
    site.send(*HISTORY)
    site.declare("anns-laptop", "bobs-phone", same=False)
    assert len(holders(site, "anns-phone")) >= 10
    events = site.forget(users=["ann@example.com", "nobody"])
    assert (site.receipt.erased, site.receipt.unlinked) == (list(ANNS), ["tablet"])
    assert site.receipt.unknown_user_ids == ["nobody"]
    assert sorted(visitor for event in events if event.type == "erase" for visitor in event.visitor_ids) == list(ANNS)
    assert {event.reason for event in events} == {"operator"}
    assert site.rows["tablet"][1:4] == ("alone", None, None)
    assert not set(site.visits.values()) & set(ANNS)
    assert [holders(site, text) for text in (*ANNS, "ann@example.com")] == [set()] * 3


def test_a_trail_of_urls_goes_too():
    site = Operated(replace(ip_model(), browsing=Browsing()))
    site.send(click("anns-phone", url="https://shop.example/a/b"))
    assert ("ProfileStage", "trails") in holders(site, "anns-phone")
    site.forget(["anns-phone"])
    assert holders(site, "anns-phone") == set()


def test_a_dry_run_gives_the_receipt_and_changes_nothing():
    site = Operated()
    site.send(*HISTORY)
    before = list(map(contents, site.stages))
    assert site.forget(users=["ann@example.com"], dry_run=True) == []
    assert (site.receipt.erased, site.receipt.unlinked) == (list(ANNS), ["tablet"])
    assert list(map(contents, site.stages)) == before


def test_a_visitor_goes_alone_and_a_login_of_the_same_name_stays():
    site = Operated()
    site.send(*HISTORY, click("bob"))
    assert told(site.forget(["anns-laptop", "bob"])) == [("erase", "operator", "anns-laptop", "bob")]
    assert (site.groups, site.receipt.unlinked) == ([["anns-phone", "tablet"]], [])
    site.send(click("bobs-laptop", user_id="bob"))
    assert ["bobs-laptop", "bobs-phone"] in site.groups


@shapes
def test_older_clicks_bring_nobody_back_and_a_later_one_starts_afresh(partitions, host):
    site, ahead = Operated(partitions=partitions, host=host), click("anns-laptop", day=3)
    site.send(*HISTORY, ahead)
    site.forget(users=["ann@example.com"])
    assert site.send(*HISTORY, ahead, click("unseen", user_id="ann@example.com")) == []
    assert [holders(site, text) for text in (*ANNS, "ann@example.com")] == [set()] * 3
    site.send(click("anns-phone", day=1, ip=HOME))
    assert (site.groups, site.rows["anns-phone"].inferred_user_id) == ([["anns-phone", "tablet"]], None)


@shapes
@pytest.mark.parametrize("history", [HISTORY, []], ids=["among others", "alone"])
def test_a_click_dated_years_ahead_neither_blocks_the_visitor_nor_comes_back(partitions, host, history):
    site = Operated(partitions=partitions, host=host)
    ahead = [click("anns-phone", 3000, minute, user_id="ann@example.com") for minute in (1, 2, 3)]
    site.send(*history, *ahead)
    site.forget(["anns-phone"])
    assert site.send(*ahead, ahead[0] | {"event_id": "sent again"}) == []
    assert holders(site, "anns-phone") == set()
    site.send(click("anns-phone", 1, user_id="cy"), *ahead)
    assert (site.rows["anns-phone"].user_id, list(site.visits.values()).count("anns-phone")) == ("cy", 1)
    site.forget(["anns-phone"])
    assert holders(site, "anns-phone") == set()


def test_a_crawlers_visit_does_not_keep_the_login():
    site = Operated()
    site.send(click("robot", user_id="ann@example.com", user_agent="Googlebot/2.1 (+http://www.google.com/bot.html)"))
    site.forget(users=["ann@example.com"])
    assert (site.visits, holders(site, "ann@example.com")) == ({}, set())


@pytest.mark.parametrize("day", [0, 3000])
def test_a_match_partition_that_lags_neither_revives_a_visitor_nor_erases_it_again(day):
    site, profile = Operated(partitions=2), Operated().profiles[0]
    said = profile.step([decoded([click("a", day, user_id="ann")])])
    said += profile.step([Erasure(np.array([id_hash("a")], np.uint64), np.array([0]), np.zeros(0, np.uint64), 0)])
    said += profile.step([decoded([click("a", day=1, user_id="bob")])])
    first, second = (host.step(said) for host in site.matches)
    assert [event.type for event in site.tell(first)] == ["merge", "erase", "merge"]
    assert site.tell(second) == []
