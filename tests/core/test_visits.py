import random
from itertools import groupby

import pytest

from stitch_core.base.units import SECOND_US
from tests.support.clicks import click, passers
from tests.support.site import Site

GAP_S = 1800


def sort_and_cut(records):
    visits = []
    ordered = sorted(records, key=lambda record: (record["visitor_id"], record["timestamp"]))
    for visitor, own in groupby(ordered, key=lambda record: record["visitor_id"]):
        runs = []
        for record in own:
            if not runs or record["timestamp"] - runs[-1][-1]["timestamp"] > GAP_S:
                runs.append([])
            runs[-1].append(record)
        for run in runs:
            logins = [None, *(record["user_id"] for record in run if record["user_id"])]
            visits.append((visitor, *(run[end]["timestamp"] * SECOND_US for end in (0, -1)), len(run), logins[-1]))
    return visits


@pytest.mark.parametrize("batch", [1, 7, 90])
@pytest.mark.parametrize("seed", range(3))
def test_visits_are_those_of_sorting_and_cutting_in_any_order_of_arrival(seed, batch):
    rng, logins = random.Random(seed), [None] * 4 + ["account-1", "account-2"]
    minutes = rng.sample(range(1000, 2000, 5), 90)
    records = [click(rng.choice("abc"), 0, minute, user_id=rng.choice(logins)) for minute in minutes]
    site = Site()
    for start in range(0, len(records), batch):
        site.send(*records[start : start + batch])
    assert sorted(site.visits.values()) == sort_and_cut(records)


@pytest.mark.parametrize(("silence_s", "visits"), [(GAP_S, 1), (GAP_S + 1, 2)])
def test_only_a_silence_longer_than_the_gap_ends_a_visit(silence_s, visits):
    site = Site()
    site.send(click("a", minute=0), click("a", minute=silence_s / 60))
    assert len(site.visits) == visits


def test_a_very_late_click_joins_two_visits_under_the_id_of_the_first():
    site = Site(window_days=3)
    site.send(click("a", minute=0))
    (first,) = site.visits
    site.send(click("a", minute=50, user_id="account-1"))
    site.send(*passers(100))
    site.send(click("a", minute=25))
    assert {key: visit[3:] for key, visit in site.visits.items() if visit[0] == "a"} == {first: (3, "account-1")}
