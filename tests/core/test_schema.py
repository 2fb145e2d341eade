"""The feed's JSON Schema."""

import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from stitch_core.events import schema
from stitch_core.graph.feed import SIGNALS, EventReason
from stitch_core.graph.people import Basis
from tests.support.clicks import click
from tests.support.site import Site
from tests.support.streams import SHORT, random_steps

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs" / "feed.schema.json").read_text())
VALIDATOR = Draft202012Validator(PUBLISHED)


def test_the_published_schema_is_that_of_the_events():
    VALIDATOR.check_schema(PUBLISHED)
    assert schema() == PUBLISHED


def test_it_lists_every_name_that_the_graph_can_write():
    event, evidence = (PUBLISHED["$defs"][name]["properties"] for name in ("Event", "Evidence"))
    assert {reason.name.lower() for reason in EventReason} <= set(event["reason"]["enum"])
    assert {basis.name.lower() for basis in Basis} <= set(event["basis"]["anyOf"][0]["enum"])
    assert set(SIGNALS) <= set(evidence["signal"]["enum"])


def test_every_type_of_event_is_valid():
    site = Site(**SHORT)
    for records in random_steps(seed=0, steps=60):
        site.send(*records)
    assert {event.type for event in site.events} == {"merge", "split", "erase"}
    for event in site.events:
        VALIDATOR.validate(msgspec.to_builtins(event))


@pytest.mark.parametrize("wrong", [{"type": "join"}, {"seq": 0}, {"basis": "guess"}, {"visitor_ids": []}])
def test_a_wrong_event_is_not(wrong):
    (event,) = Site().send(click("a", user_id="account-1"))
    assert not VALIDATOR.is_valid(msgspec.to_builtins(event) | wrong)
