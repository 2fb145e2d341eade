"""Properties of random streams. `Site` also checks the feed against the table after every step."""

import random
from collections import defaultdict

import numpy as np
import pytest

from stitch_core.graph import GraphStage
from stitch_core.messages import Scores, Sightings
from stitch_core.model.rules import PREDICATES
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.clicks import click, decoded
from tests.support.feed import Fold, groups_of, table_of
from tests.support.models import ip_model
from tests.support.site import Site
from tests.support.streams import SHORT, random_steps

MODEL = ip_model(transitivity=2.0)


def expected_logins(records):
    first_times, accounts, sharing = defaultdict(dict), defaultdict(set), set()
    for record in sorted(records, key=lambda record: record["timestamp"]):
        if record.get("user_id"):
            first_times[record["user_id"]].setdefault(record["visitor_id"], record["timestamp"])
    for account, seen in first_times.items():
        if too_many := list(seen.values())[SHORT["max_login_visitors"] :]:
            sharing |= {visitor for visitor, time in seen.items() if time <= too_many[0]}
        for visitor in () if too_many else seen:
            accounts[visitor].add(account)
    return {
        visitor: ("login", *own) if len(own) == 1 and visitor not in sharing else ("shared", None)
        for visitor, own in accounts.items()
    }


@pytest.mark.parametrize("seed", range(15))
def test_rows_follow_logins_and_refusals_and_end_as_one_batch_would(seed):
    site, sent = Site(MODEL, **SHORT), []
    for records in random_steps(seed, 20, days_pass=False, consents=[False]):
        site.send(*records)
        sent += records
        certain = {visitor: row[1:3] for visitor, row in site.rows.items() if row.basis in ("login", "shared")}
        assert certain == expected_logins(sent)
        for refuser in {record["visitor_id"] for record in sent if record.get("consent") is False}:
            assert site.rows[refuser].basis != "inferred"
    assert site.accepted + site.duplicate == len(sent)
    at_once = Site(MODEL, **SHORT)
    at_once.send(*sent)
    assert (site.groups, site.visits) == (at_once.groups, at_once.visits)


@pytest.mark.parametrize("seed", range(25))
def test_days_that_pass_change_no_group_until_retention(seed):
    site = Site(MODEL, **SHORT | {"retention_days": 400})
    for records in random_steps(seed):
        assert site.send(*records[:10]) == []
        site.send(*records[10:])
    assert site.wait(100, 200) == []


@pytest.mark.parametrize("seed", [*range(25), 61, 62])  # in the last two, a rival and transitivity come into it
def test_erasure_neither_splits_nor_merges_those_who_stay(seed):
    site = Site(MODEL, **SHORT)
    # A visitor that refuses cannot take over the links of an erased one, so there a split is right.
    for records in random_steps(seed, consents=[]):
        before = groups_of(site.rows)
        events = site.send(*records[:10])
        staying = {group.intersection(site.rows) for group in before}
        assert groups_of(site.rows) == {group for group in staying if len(group) > 1}
        assert {event.reason for event in events} <= {"expired"}
        site.send(*records[10:])


def scores_of(pairs):
    predicates = np.zeros((len(pairs), len(PREDICATES)), np.uint16)
    predicates[:, PREDICATES.index("SimIP")] = list(pairs.values())
    return Scores(*np.array(list(pairs), np.uint64).T, predicates)


@pytest.mark.parametrize("seed", range(15))
def test_solving_only_what_changed_gives_the_groups_of_solving_everything(seed):
    rng, settings = random.Random(seed), Settings()
    profile, graph, fold = ProfileStage(settings), GraphStage(MODEL, settings, "test"), Fold()

    def sightings(records):
        return [message for message in profile.step([decoded(records)]) if isinstance(message, Sightings)]

    seen, scores = sightings([click(f"v{number}") for number in range(14)]), {}
    keys = seen[0].visitors["visitor"].tolist()
    graph.step(seen)
    for minute in range(30):
        login = rng.choice([None, None, None, f"account-{rng.randrange(4)}"])
        said = rng.choice([None, None, None, True, True, False])
        latest = sightings([click(f"v{rng.randrange(14)}", minute=minute, user_id=login, consent=said)])
        changed = {tuple(sorted(rng.sample(keys, 2))): rng.choice([0, rng.randrange(1001), 1000]) for _ in range(3)}
        for feed in graph.step([*latest, scores_of(changed)]):
            for event in feed.events:
                fold.take(event)
        seen, scores = seen + latest, scores | changed
        fold.check(table_of(graph.rows()))
        if minute % 5 == 4:
            whole = GraphStage(MODEL, settings, "test")
            whole.step([*seen, scores_of(scores)])
            assert groups_of(table_of(graph.rows())) == groups_of(table_of(whole.rows()))
