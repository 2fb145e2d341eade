from hashlib import md5, sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stitch_core.clicks.batch import Consent
from stitch_core.clicks.spelling import respell_login, respell_visitor
from stitch_core.decode import decode
from stitch_core.decode.mentions import Mentions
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


@pytest.mark.parametrize(
    "mark",
    [
        *("\\\\N", "<null>", "(null)", "[None]", "<NA>", "#N/A", "#VALUE!", "???", "%22undefined%22", "0.0"),
        *("NULL_STRING__", "@NULL@", "__HIVE_DEFAULT_PARTITION__"),
        *("AnonymousUser", "anonymous_user", "Not Logged In", "userId", "YOUR_USER_ID", "[object Promise]"),
        *(sha256(b"").hexdigest(), md5(b"").hexdigest().upper(), sha256(b"undefined").hexdigest()),
        "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
        *("{{user.id}}", "shop-{{ customer.id }}", "${userId}", "<%= user.id %>", "{user_id}", "%USER_ID%", "%s"),
        *("*|EMAIL|*", "[USER_ID]", "<email>", "$user_id", "%7B%7Buser%7D%7D"),
        *("user-", "user_undefined", "customer:null", "null-null", "undefined@example.com"),
    ],
)
def test_a_mark_for_nobody_is_no_id(mark):
    assert ignored(visitor_id=mark, user_id=mark) == {"visitor_id: placeholder": 1, "user_id: placeholder": 1}


def test_ids_that_only_look_like_such_marks_are_kept():
    ids = ["user", "user-0", "Nat", "nan@example.com", "nullpointer", "@david", "[david]", "$david", "guest-7", "😀!"]
    ids += ["{3F2504E0-4F89-11D3-9A0C-0305E82C3301}", "auth0|5f7c", "anonymous_coward", sha256(b"ann").hexdigest()]
    ids += ["user_id_" * 120 + "x"]  # a pattern that backtracks would never finish with this one
    assert logins(*(record(user_id=login) for login in ids)) == ids


def test_a_sites_placeholders_may_be_patterns():
    ids = ["@example.com", "Guest-17", "test1", "[none]", "ann@example.com", "test12", "my-guest-17"]
    found = decode([record(user_id=login) for login in ids], ("@*", "guest-*", "test?", "[none]")).clicks
    assert sorted(found.accounts.texts) == ["ann@example.com", "my-guest-17", "test12"]


@pytest.mark.parametrize(
    ("written", "login"),
    [
        *((email, "pat@example.com") for email in ("Pat@Example.COM", " pat@example.com\n", '"Pat@example.com "')),
        *((number, "812") for number in ("812.0", "812.00", "812,0", "812.000000000", " 812", "'812.0'")),
        *((cookie, "aB1-07") for cookie in ('"aB1-07"', "%22aB1-07%22", '\\"aB1-07\\"', '"aB1-07" ')),
        *((own, own) for own in ("1.000", "1,000", "812.5", "0812.0", "9007199254740992.0", '"a" or "b"', "Pat@host")),
        ("\N{KELVIN SIGN}im@example.com", "\N{KELVIN SIGN}im@example.com"),
    ],
)
def test_a_login_has_one_spelling(written, login):
    assert logins(record(user_id=written), record(user_id=login)) == [login, login]


def test_a_quoted_cookie_is_the_same_visitor_and_keeps_its_case():
    clicks = decode([record(visitor_id=cookie) for cookie in ('"aB1"', "aB1", "%22aB1%22", "ab1")]).clicks
    assert clicks.visitors.of(clicks.rows["visitor"]).tolist() == ["aB1", "aB1", "aB1", "ab1"]


@given(st.lists(st.sampled_from([*"\"' \n\\.,@0-1aZİß", "%22", "a@b.C", ".0"]), min_size=1).map("".join))
def test_respelling_twice_changes_nothing_more_and_never_empties_an_id(text):
    for respell in (respell_visitor, respell_login):
        assert respell(respell(text)) == respell(text) != ""


@pytest.mark.parametrize("login", ["c50f-1b85", '"c50f-1b85"', "guest_c50f-1b85", "$device:c50f-1b85"])
def test_the_visitors_own_cookie_is_no_login(login):
    assert row(visitor_id="c50f-1b85", user_id=login) == row(visitor_id="c50f-1b85")
    assert ignored(visitor_id="c50f-1b85", user_id=login) == {"user_id: same as the visitor id": 1}


def test_an_email_address_is_a_login_also_where_it_stands_in_for_the_cookie():
    assert logins(record(visitor_id="pat@example.com", user_id="pat@example.com")) == ["pat@example.com"]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("rené", "1,RENÉ,x".encode("latin-1")),
        ("ann", rb'{"data": "{\"id\":\t\"ann\"}"'),
        ("ann", rb"uid=\x22ann\x22"),
        ("😀", rb'{"user_id": "\ud83d\ude00"'),
        ("812", b"x;812.0;"),
        ("18446744073709551615-7", b"7\tother\t18446744073709551615"),
    ],
)
def test_an_id_is_found_in_a_broken_record_however_it_is_written(name, written):
    assert Mentions([name]).are_in(written)
    assert not Mentions([name]).are_in(b'{"user_id": "anna", "visitor_id": "8120"')
