"""Ids that release 0.1.0 stored as they were sent. released/make_spellings.py says which there are."""

import json
import zlib
from functools import partial
from pathlib import Path

import msgspec
import pytest

from stitch_core.clicks.hashes import id_hash
from stitch_core.clicks.spelling import respell_login
from stitch_core.graph.view import GraphView
from stitch_core.messages import Event
from stitch_core.model.model import LOGINS_ONLY
from streams.cli.main import main
from streams.formats import wire
from tests.support.clicks import CAFE, HOME, OFFICE, click
from tests.support.disks import everything
from tests.support.feed import Fold, groups_of
from tests.support.operated import Operated, holders
from tests.support.released import released_patches, released_view
from tests.support.slow_graph import Slow
from tests.support.stages import Restarting

RELEASED = msgspec.msgpack.decode(
    zlib.decompress((Path(__file__).parent / "released/spellings.msgpack.z").read_bytes())
)


def released_host(make, changelog):
    stage = make()
    name = type(stage).__name__.removesuffix("Stage").lower()
    return Restarting(make, released_patches(name, changelog, stage.tables))


def released_fold():
    fold = Fold(respell_login)
    for event in msgspec.convert(RELEASED["events"], list[Event]):
        fold.take(event)
    return fold


BEFORE = released_fold().rows


@pytest.fixture
def site():
    changelogs = iter(RELEASED["changelogs"])
    site = Operated(
        partitions=2, host=lambda make: released_host(make, next(changelogs)), fold=released_fold(), sharding=1
    )
    site.visits = dict(RELEASED["visits"])
    return site


def members(site, visitor):
    return sorted(other for other, row in site.rows.items() if row.identity_id == site.rows[visitor].identity_id)


def test_a_login_keeps_its_identity(site):
    site.send(click("ann-watch", 1, user_id="Ann@Example.com"))
    assert members(site, "ann-watch") == ["ann-laptop", "ann-phone", "ann-watch"]
    assert site.rows["ann-phone"][:3] == (BEFORE["ann-phone"].identity_id, "login", "ann@example.com")


def test_an_upgrade_of_one_row_a_step_with_a_restart_after_each_ends_as_one_in_a_single_step():
    host = partial(released_host, changelog=RELEASED["changelogs"][-1])
    slow, fast = (Slow(LOGINS_ONLY, {}, host, rows, released_fold(), sources=2) for rows in (1, 1000))
    assert slow.host.stage.owed.holds_input
    assert (len(slow.finish()) > 50, len(fast.finish())) == (True, 1)
    assert groups_of(slow.rows()) == groups_of(fast.rows())
    assert [row[1:] for row in slow.rows().values()] == [row[1:] for row in fast.rows().values()]
    assert slow.rows()["ann-phone"].identity_id == BEFORE["ann-phone"].identity_id
    assert len(slow.outputs) == len(fast.outputs) == 1


def test_two_spellings_become_one_account_and_their_device_is_no_longer_shared(site):
    assert BEFORE["bob-tablet"].basis == "shared"
    assert members(site, "bob-tablet") == ["bob-laptop", "bob-phone", "bob-tablet"]
    assert site.rows["bob-tablet"][1:3] == ("login", "812")
    assert site.rows["bob-tablet"].identity_id in (BEFORE["bob-phone"].identity_id, BEFORE["bob-laptop"].identity_id)


def test_a_login_that_means_nobody_or_is_the_cookie_joins_and_shares_nothing(site):
    assert [BEFORE[visitor].basis for visitor in ("stranger-1", "cy-phone", "cookie-1")] == [
        "login",
        "shared",
        "shared",
    ]
    assert (site.graph.stage.people.placeholder_logins(), len(site.demotions)) == (["<null>"], 1)
    assert (members(site, "stranger-1"), members(site, "cy-phone")) == (["stranger-1"], ["cookie-1", "cy-phone"])


@pytest.mark.parametrize("together", [True, False])
def test_a_visitor_keeps_its_row_and_links_when_it_returns(site, together):
    returning = ["di-phone", "home-1", "home-2", "linked", "twice"]
    assert site.rows['"home-1"'] == BEFORE['"home-1"']
    for visitors in [returning] if together else zip(returning):
        site.send(*(click(f'"{visitor}"', 1) for visitor in visitors))
    for visitor in returning:
        assert site.rows[visitor] == BEFORE[f'"{visitor}"']
        assert f'"{visitor}"' not in site.rows
    site.send(click("home-1", 2, ip=HOME), click("home-2", 2, ip=OFFICE))
    assert members(site, "home-1") == ["home-1", "home-2"]
    assert members(site, "di-phone") == ["di-laptop", "di-phone", "twice"]
    assert members(site, "linked") == ["linked", "partner"]


def test_a_refusal_holds_when_its_visitor_returns(site):
    site.send(click('"refuser"', 1, ip=CAFE))
    assert members(site, "refuser") == ["refuser"]


def test_an_accounts_refusal_covers_the_visitors_that_the_release_stored(site):
    site.send(click('"di-phone"', 1, ip=CAFE))
    assert site.rows["cafe"].inferred_user_id == "di"
    site.send(*(click(None, 2, user_id=login, consent=False) for login in ("di", "ann@example.com")))
    assert site.rows["cafe"].basis == "alone"
    assert id_hash("ann-phone") not in everything(site.matches[0].stage.tables["buckets"]).rows["visitor"]


@pytest.mark.parametrize("returned", [True, False])
@pytest.mark.parametrize("named", [(["di-phone"], []), (['"di-phone"'], []), ([], ["di"])])
def test_a_visitor_is_erased_under_both_spellings(site, named, returned):
    site.send(click('"di-phone"' if returned else "someone", 1))
    site.forget(*named, day=1)
    assert site.receipt.unknown_visitor_ids == []
    site.send(click('"di-phone"', 0, user_id="di"))
    assert holders(site, "di-phone") == holders(site, '"di-phone"') == set()
    assert not [visitor for visitor in site.rows if "di-phone" in visitor]


@pytest.mark.parametrize("login", ["Ann@Example.com", "ann@example.com"])
def test_a_login_is_erased_under_both_spellings(site, login):
    site.forget(users=[login])
    assert site.receipt.erased == ["ann-laptop", "ann-phone"]
    assert holders(site, "Ann@Example.com") == holders(site, "ann@example.com") == set()


def test_what_the_release_forgot_stays_forgotten(site):
    assert site.send(click('"gone"'), click("eve-laptop", user_id="Eve@Example.com")) == []
    site.send(click("gone"), click("eve-tablet", user_id="eve@example.com"))
    assert not {"gone", "eve-laptop", "eve-tablet"} & site.rows.keys()
    site.send(click('"gone"', 1))
    assert "gone" in site.rows


def test_clicks_that_the_release_decoded_are_respelled_too(site):
    site.send_parts([wire.unpack_messages(part) for part in RELEASED["waiting"]])
    assert (site.rows['"ann-tablet"'], site.rows["stranger-3"].basis) == (site.rows["ann-phone"], "alone")
    site.send(click('"ann-tablet"', 1))
    assert members(site, "ann-phone") == ["ann-laptop", "ann-phone", "ann-tablet"]


def test_a_replica_finds_either_spelling_before_and_after_the_graph_has_moved_them(site):
    site.send(click('"home-1"', 1))
    moved = GraphView()
    moved.load({name: everything(table) for name, table in site.graph.stage.tables.items()})
    for view in (released_view(RELEASED["changelogs"][-1]), moved):
        answer = view.lookup(["home-1", '"home-1"', "home-2", '"home-2"'], ["Ann@Example.com", "ann@example.com"])
        assert {row["identity_id"] for row in answer["visitors"]} == {BEFORE['"home-1"'].identity_id}
        assert set(answer["users"]) == {BEFORE["ann-phone"].identity_id}


@pytest.mark.parametrize(
    ("option", "typed", "visitor"),
    [
        ("--user", "Ann@Example.com", "ann-phone"),
        ("--user", "ann@example.com", "ann-phone"),
        ("--visitor", '"di-phone"', "di-laptop"),
        ("--visitor", "di-phone", "di-laptop"),
    ],
)
def test_a_released_replay_answers_under_either_spelling(tmp_path, capsys, option, typed, visitor):
    (tmp_path / "graph.bin").write_bytes(RELEASED["graph.bin"])
    assert main(["lookup", option, typed, "--replay", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["identity_id"] == BEFORE[visitor].identity_id
