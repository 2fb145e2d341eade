import pytest

from stitch_core.clicks import Consent
from stitch_core.decode import decode
from tests.decode.records import ignored, reasons, record, row, spliced


def logins(*records):
    clicks = decode(records).clicks
    return clicks.accounts.of(clicks.rows["account"]).tolist()


def test_ids_are_kept_exactly():
    ids = ["Ann", "ann", " ann", "042", "rené", "😀", "a\nb"]
    assert logins(*(record(user_id=login) for login in ids)) == ids


def test_a_number_is_its_digits():
    numbers = [b"42", b"42.0", b"4.2e1", b"9007199254740993", b"1" * 30, b"107079580.1702642280"]
    expected = ["42", "42", "42", "9007199254740993", "1" * 30, "107079580.1702642280"]
    assert logins(*(spliced(b'"user_id": ' + number) for number in numbers)) == expected
    assert row(user_id=42) == row(user_id="42")


@pytest.mark.parametrize("value", [True, False, ["ann"], {"id": "ann"}, pytest.param("x" * 1025, id="long")])
def test_what_is_no_id_is_ignored(value):
    assert row(user_id=value)["account"] == 0
    assert ignored(user_id=value) == {"user_id: unusable": 1}
    assert reasons(record(visitor_id=value)) == ["no visitor_id or user_id"]


@pytest.mark.parametrize("value", [" ", 0, -1, "0000-00", "NULL", " 'undefined' ", "[object Object]", "\\N", '""'])
def test_a_placeholder_is_nobody_and_keeps_its_click(value):
    click = row(visitor_id=value, user_id=value)
    assert (click["visitor"], click["account"]) == (0, 0)
    assert ignored(visitor_id=value, user_id=value) == {"visitor_id: placeholder": 1, "user_id: placeholder": 1}


def test_an_empty_visitor_id_is_a_placeholder():
    assert ignored(visitor_id="") == {"visitor_id: placeholder": 1}


def test_a_site_adds_its_own_placeholders():
    assert decode([record(user_id="KIOSK")], ("Kiosk",)).clicks.rows["account"].tolist() == [0]
    assert logins(record(user_id="KIOSK")) == ["KIOSK"]


def test_a_login_alone_is_a_click_but_a_placeholder_login_alone_is_not():
    assert row(visitor_id=None, user_id="ann")["visitor"] == 0
    assert reasons(record(visitor_id=None, user_id="null")) == ["no visitor_id or user_id"]


@pytest.mark.parametrize(
    ("values", "consent"),
    [
        ([True, 1, 1.0, "1", "TRUE", " yes", "granted"], Consent.GRANTED),
        ([False, 0, "0", "False", "no", "denied"], Consent.REFUSED),
        (["maybe", 2, {"ads": True}, []], Consent.REFUSED),
        ([None, ""], Consent.UNSTATED),
    ],
)
def test_consent_is_granted_only_when_it_says_so(values, consent):
    assert [row(consent=value)["consent"] for value in values] == [consent] * len(values)
