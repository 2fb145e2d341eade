from itertools import chain, permutations

from tests.support.clicks import CAFE, HOME, click
from tests.support.site import Site, told

CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def on_login(account, count, day=0, prefix="v"):
    return [click(f"{prefix}{number}", day, user_id=account) for number in range(count)]


def test_visitors_with_one_login_share_an_identity_however_far_apart():
    site = Site()
    site.send(click("a", user_id="account-1", ip=HOME))
    site.wait(100)
    site.send(click("b", 100, user_id="account-1", ip=CAFE))
    assert site.groups == [["a", "b"]]


def test_two_accounts_on_one_address_stay_apart():
    site = Site()
    site.send(click("a", user_id="account-1", ip=HOME), click("b", user_id="account-2", ip=HOME))
    assert site.groups == []


def test_a_chain_of_guesses_does_not_join_two_accounts():
    site = Site()
    site.send(
        click("a", user_id="account-1", ip=HOME),
        click("b", ip=HOME),
        click("c", ip=CAFE),
        click("d", user_id="account-2", ip=CAFE),
    )
    site.send(click("b", minute=700, ip=CAFE), click("c", minute=700, ip=HOME))
    assert site.id_of("a") != site.id_of("d")
    assert site.groups == [["b", "c"]]


def test_a_visitor_as_close_to_two_accounts_joins_neither():
    site = Site()
    site.send(click("a", user_id="account-1", ip=HOME), click("friend", ip=HOME))
    assert site.rows["friend"].inferred_user_id == "account-1"
    site.send(click("b", user_id="account-2", ip=HOME))
    assert site.groups == []
    assert site.rows["friend"].basis == "alone"


def test_a_device_with_two_accounts_joins_neither_and_bridges_nothing():
    site = Site()
    site.send(click("a", user_id="account-1"), click("kiosk", user_id="account-1", ip=HOME), click("friend", ip=HOME))
    assert site.groups == [["a", "friend", "kiosk"]]
    events = site.send(click("kiosk", minute=700, user_id="account-2"))
    assert site.groups == []
    assert site.rows["kiosk"][1:4] == ("shared", None, None)
    assert sorted(told(events)) == [("split", "login", "friend"), ("split", "login", "kiosk")]


def test_a_login_becomes_a_placeholder_on_its_hundred_and_first_visitor():
    site = Site()
    site.send(*on_login("front-desk", 100))
    assert [len(group) for group in site.groups] == [100]
    site.send(click("one-more", user_id="front-desk"))
    assert {row.basis for row in site.rows.values()} == {"alone"}
    assert site.pipeline.graph.people.placeholder_logins() == ["front-desk"]


def test_an_account_that_gathers_visitors_slowly_is_no_placeholder():
    site = Site(max_login_visitors=3, window_days=5)
    site.send(*on_login("account-1", 3))
    site.send(*on_login("account-1", 3, day=6, prefix="later"))
    assert [len(group) for group in site.groups] == [6]


def test_a_placeholder_stays_one_after_the_window():
    site = Site(max_login_visitors=3, window_days=5)
    site.send(*on_login("front-desk", 4))
    site.wait(50)
    site.send(*on_login("front-desk", 2, day=50, prefix="later"))
    assert site.groups == []


def test_a_device_stays_shared_when_its_second_account_becomes_a_placeholder():
    site = Site(max_login_visitors=3)
    site.send(click("a", user_id="account-1"), click("b", user_id="account-1"))
    site.send(click("b", minute=700, user_id="front-desk"))
    site.send(*on_login("front-desk", 3, day=1))
    assert site.pipeline.graph.people.placeholder_logins() == ["front-desk"]
    assert (site.groups, site.rows["b"][1:4]) == ([], ("shared", None, None))


def test_a_placeholder_shares_the_devices_that_had_it_first_in_event_time_and_no_later_one():
    parts = [
        [click("early", minute=1, user_id="logged-off"), click("late", 1, user_id="account-2")],
        on_login("logged-off", 3),
        [click("early", 2, user_id="account-1"), click("late", 2, user_id="logged-off")],
    ]
    for order in (*permutations(parts), [list(chain(*parts))]):
        site = Site(max_login_visitors=3)
        for records in order:
            site.send(*records)
        assert (site.rows["early"].basis, site.rows["late"].user_id) == ("shared", "account-2")


def test_placeholder_ids_private_addresses_and_crawlers_link_nothing():
    site = Site()
    nothings = [
        {"user_id": "undefined"},
        {"ip": "10.0.0.7"},
        {"ip": HOME, "user_agent": CRAWLER, "user_id": "account-1"},
    ]
    site.send(*(click(f"{side}{number}", **fields) for number, fields in enumerate(nothings) for side in "ab"))
    assert [row.basis for row in site.rows.values()] == ["alone"] * 6


def test_a_visitor_that_turns_out_to_be_a_crawler_loses_its_links():
    site = Site()
    site.send(click("a", ip=HOME), click("b", ip=HOME))
    events = site.send(click("b", minute=700, ip=HOME, user_agent=CRAWLER))
    assert site.groups == []
    assert {event.reason for event in events} == {"evidence"}


def test_visitor_ids_and_logins_are_separate_name_spaces():
    site = Site()
    site.send(click("42"), click("a", user_id=42), click("b", user_id="42"), click("A"))
    assert site.groups == [["a", "b"]]
