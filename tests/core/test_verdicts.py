import random

import pytest

from stitch_core.model.model import LOGINS_ONLY
from tests.support.clicks import CAFE, HOME, click, passers
from tests.support.models import ip_model
from tests.support.operated import Operated
from tests.support.site import told
from tests.support.stages import Restarting
from tests.support.streams import SHORT, random_steps


def site_of(*records, **options):
    site = Operated(**options)
    site.send(*records, *passers(0))
    return site


def test_a_link_joins_and_undo_parts():
    site = site_of(click("a", user_id="ann"), click("b"))
    assert told(site.declare("a", "b", same=True)) == [("merge", "operator", "b")]
    assert site.rows["b"] == (site.rows["a"].identity_id, "operator", None, "ann", 1)
    assert told(site.declare("b", "a", same=None)) == [("split", "operator", "b")]


def test_an_unlink_also_cuts_a_chain_of_guesses():
    site = site_of(*(click(visitor, ip=HOME) for visitor in "abc"))
    assert site.groups == [["a", "b", "c"]]
    assert {event.reason for event in site.declare("a", "b", same=False)} == {"operator"}
    assert site.groups in ([["a", "c"]], [["b", "c"]])


def test_an_unlinked_guest_does_not_return_through_another_device_of_the_account():
    site = site_of(click("a", ip=HOME, user_id="ann"), click("b", ip=HOME, user_id="ann"), click("c", ip=HOME))
    site.declare("a", "c", same=False)
    assert site.groups == [["a", "b"]]


def test_words_hold_across_restarts_and_models():
    site = site_of(click("a", ip=HOME), click("b", ip=HOME), click("c", ip=CAFE), host=Restarting)
    site.declare("a", "b", same=False)
    site.declare("a", "c", same=True)
    for model in (LOGINS_ONLY, ip_model(threshold=0.2)):
        assert site.adopt(model) == []
        assert site.groups == [["a", "c"]]


@pytest.mark.parametrize(
    ("first", "second", "same", "cause"),
    [
        ("ann-1", "bob-1", True, "two accounts"),
        ("tablet", "bob-1", True, "two accounts"),
        ("stranger", "ann-2", True, "has unlinked"),
        ("family", "stranger", True, "shared device"),
        ("ann-1", "ann-2", False, "same account"),
        ("tablet", "ann-2", False, "through other visitors"),
        ("tablet", "tablet", True, "twice"),
        ("tablet", "Tablet", True, "no visitor 'Tablet'"),
        ("tablet", "bob-1", None, "no operator"),
    ],
)
def test_a_word_against_a_login_or_another_word_is_refused(first, second, same, cause):
    logins = [("ann-1", "ann"), ("ann-2", "ann"), ("bob-1", "bob"), ("family", "ann"), ("family", "bob")]
    site = site_of(*(click(visitor, user_id=user) for visitor, user in logins), click("tablet"), click("stranger"))
    site.declare("tablet", "ann-1", same=True)
    site.declare("tablet", "stranger", same=False)
    assert site.declare(first, second, same) == []
    assert cause in site.receipt.refusal


def test_a_later_login_outranks_a_link():
    site = site_of(click("a", user_id="ann"), click("b"), click("c"))
    site.declare("a", "b", same=True)
    site.declare("b", "c", same=True)
    site.send(click("c", minute=700, user_id="bob"))
    assert site.groups == []


def test_the_expiry_of_a_linked_visitor_splits_nobody():
    logins = [click(visitor, user_id="ann") for visitor in ("old", "new")]
    site = site_of(*logins, click("bridge"), click("end"), window_days=2, retention_days=5)
    site.declare("old", "bridge", same=True)
    site.declare("bridge", "end", same=True)
    site.send(click("new", 4), click("end", 4), *passers(4))
    assert told(site.wait(7)) == [("erase", "expired", "bridge", "old")]
    assert site.groups == [["end", "new"]]


@pytest.mark.parametrize("seed", range(8))
def test_random_commands_keep_the_feeds_promises_and_are_obeyed(seed):
    rng, site = random.Random(seed), Operated(ip_model(transitivity=2.0), partitions=1 + seed % 2, **SHORT)
    for records in random_steps(seed):
        site.send(*records)
        first, second = (f"v{number}" for number in rng.sample(range(16), 2))
        site.declare(first, second, same := rng.choice([True, True, False]))
        if not site.receipt.refusal:
            assert (site.rows[first].identity_id == site.rows[second].identity_id) == same
        if rng.random() < 0.2:
            site.forget([first], [f"account-{rng.randrange(8)}"])
            assert not site.rows.keys() & set(site.receipt.erased)
        if rng.random() < 0.1:
            site.adopt(ip_model(threshold=rng.choice([0.3, 0.5])))
