"""An id that a user types finds what a click with that id made."""

from streams.inputs.owners import read_owners
from tests.support.clicks import click
from tests.support.operated import Operated
from tests.support.views import final_view


def site_of_ann():
    site = Operated()
    site.send(click('"phone"', user_id="Ann@Example.com"), click("812.0"), click("tablet"))
    return site


def test_forget_takes_any_spelling():
    site = site_of_ann()
    site.forget(["812.0"], ["ANN@example.com "])
    assert (site.receipt.erased, list(site.rows)) == (["812", "phone"], ["tablet"])
    assert site.receipt.unknown_user_ids == site.receipt.unknown_visitor_ids == []


def test_an_id_that_is_forgotten_before_it_clicks_is_dropped_in_any_spelling():
    site = Operated()
    site.forget(['"phone"'], ["Bob@Example.com"])
    site.send(click("phone"), click("laptop", user_id="bob@example.com"))
    assert site.rows == {}


def test_link_takes_any_spelling():
    site = site_of_ann()
    site.declare('"phone"', "812.0", same=True)
    assert site.groups == [["812", "phone"]]
    site.declare("812", "812.0", same=False)
    assert "one visitor twice" in site.receipt.refusal


def test_questions_take_any_spelling():
    view = final_view(site_of_ann().graph.stage)
    identity = view.visitor('"phone"')["identity_id"]
    assert view.user("Ann@Example.com")["identity_id"] == identity
    answer = view.lookup(["812.0", "PHONE"], [" ANN@example.com"])
    assert (answer["visitors"][0]["visitor_id"], answer["visitors"][1], answer["users"]) == ("812", None, [identity])
    assert view.explain("812.0", "%22phone%22")["pair"]["visitor_ids"] == ["812", "phone"]


def test_a_file_of_owners_takes_any_spelling(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text('visitor_id,person_id\n812.0,ann\n812,ann\n"""phone""",ann\n')
    assert read_owners(path).rows() == [("812", "ann"), ("phone", "ann")]
