"""Consent as trackers send it."""

import json

import pytest

from stitch_core.clicks.batch import Consent
from stitch_core.decode import Decoder, decode
from stitch_core.decode.sources import canonical
from stitch_core.settings import InputSettings
from tests.decode.records import TIME, record
from tests.support.sources import encoded, segment, snowplow, snowplow_tsv

CLICK = {"timestamp": TIME, "visitor_id": "v"}
YES, NO, UNSTATED = Consent.GRANTED, Consent.REFUSED, Consent.UNSTATED


def decoded(event, **settings):
    return Decoder(InputSettings(**settings)).decode([encoded(event)])


def consent(event, **settings):
    (only,) = decoded(event, **settings).clicks.rows["consent"]
    return only


def calls(choices):
    """The same choices, in each form that Segment and RudderStack have."""
    allowed, denied = ([name for name, accepted in choices.items() if accepted is side] for side in (True, False))
    preferences = {"consent": {"categoryPreferences": choices}}
    row = {"timestamp": TIME, "anonymous_id": "v"}
    lists = {"allowed": allowed, "denied": denied}
    return [
        segment(CLICK, context=preferences),
        segment(CLICK, context=json.dumps(preferences)),
        {"batch": [segment(CLICK)], "context": preferences},
        row | {f"context_consent_category_preferences_{name.lower()}": str(one) for name, one in choices.items()},
        segment(CLICK, context={"consentManagement": {"allowedConsentIds": allowed, "deniedConsentIds": denied}}),
        row | {f"context_consent_management_{side}_consent_ids": json.dumps(names) for side, names in lists.items()},
    ]


@pytest.mark.parametrize(
    ("choices", "category", "expected"),
    [
        ({"Analytics": False, "Ads": False}, "", NO),
        ({"C0001": True, "C0002": False, "C0004": False}, "", NO),
        ({"Necessary": True, "Ads": False}, "", NO),
        ({"Analytics": True, "Ads": True}, "", YES),
        ({"Analytics": True, "Ads": False}, "", UNSTATED),
        ({"Necessary": True}, "", UNSTATED),
        ({"Analytics": True, "Ads": False}, "Analytics", YES),
        ({"Analytics": True, "Ads": False}, "ads", NO),
        ({"Analytics": True}, "Ads", NO),
    ],
)
def test_consent_objects_are_read(choices, category, expected):
    for call in calls(choices):
        assert consent(call, consent_category=category) == expected, call


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ({}, UNSTATED),
        ({"consent": {}}, UNSTATED),
        ({"consent": {"categoryPreferences": {}}}, NO),
        ({"consent": {"categoryPreferences": {"Ads": "perhaps"}}}, NO),
        ({"consentManagement": {"allowedConsentIds": [], "deniedConsentIds": []}}, UNSTATED),
        ({"consentManagement": {"deniedConsentIds": ["Ads"]}}, NO),
        ({"consentManagement": {"allowedConsentIds": {"Ads": "Targeting"}}}, YES),
    ],
)
def test_partial_consent_objects(context, expected):
    call = segment(CLICK, context=context)
    assert consent(call) == consent(call, consent_category="Ads") == expected


def test_a_mapped_path_wins_over_the_consent_object_and_says_whether_it_matched():
    refusal = calls({"Ads": False})[0]
    mapped = {"field_map": (("consent", "privacy.granted"),)}
    assert consent(refusal | {"privacy": {"granted": True}}, **mapped) == YES
    assert consent(refusal, **mapped) == NO
    assert decoded(CLICK | {"privacy": {"granted": False}}, **mapped).matched("consent")
    assert not decoded(refusal | {"privacy": {"grantd": False}}, **mapped).matched("consent")


def session(user):
    return {"schema": "iglu:com.snowplowanalytics.snowplow/client_session/jsonschema/1-0-2", "data": {"userId": user}}


ZEROS = "00000000-0000-0000-0000-000000000000"


@pytest.mark.parametrize(
    ("details", "is_anonymous"),
    [
        ({"platform": "web", "v_tracker": "js-3.24.0"}, True),
        ({"platform": "web", "domain_userid": "", "user_id": "NULL"}, True),
        ({"page_url": "https://shop.example/"}, True),
        ({"platform": "mob", "contexts": {"data": [session(ZEROS)]}}, True),
        ({"platform": "mob", "contexts": json.dumps({"data": [session(ZEROS)]})}, True),
        ({"platform": "mob", "contexts_com_snowplowanalytics_snowplow_client_session_1": [{"user_id": ZEROS}]}, True),
        ({"platform": "mob", "contexts": {"data": [session("install-1"), {"appleIdfa": ZEROS}]}}, False),
        ({"platform": "web", "v_tracker": "no-js-0.1.0"}, False),
        ({"platform": "web", "user_id": "ann"}, False),
        ({"platform": "web", "domain_userid": "v"}, False),
    ],
)
def test_snowplows_anonymous_events_are_not_followed_by_the_collectors_cookie(details, is_anonymous):
    found = decoded(snowplow({"timestamp": TIME}, network_userid="n-1", **details))
    assert (len(found.clicks), len(found.clicks.visitors.keys)) == (1, not is_anonymous)
    assert found.ignored["visitor_id: anonymous tracking"] == is_anonymous


def test_an_anonymous_event_stays_so_in_tsv_and_when_published():
    cells = snowplow_tsv({"timestamp": TIME}).split("\t")
    cells[17] = "n-1"
    found = decode([encoded("\t".join(cells)), record()])
    published = decode(list(canonical.write(found.raw_fields, found.clicks.rows["time_us"])))
    assert found.clicks.visitors.texts.tolist() == ["v"]
    assert published.clicks.rows.tolist() == found.clicks.rows.tolist()
