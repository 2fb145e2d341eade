"""Simulated logs settle into the same groups, however they are cut up and ordered."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from stitch_core.decode import decode
from stitch_core.simulate import SITES, simulate
from streams.models.files import load_model
from tests.support.disks import everything
from tests.support.feed import groups_of
from tests.support.models import ip_model
from tests.support.site import MemoryLog, Site
from tests.support.stages import plain
from tests.support.trickle import trickled

HOUR_S, DAY_S = 3600, 86_400
LOGS = {"within a window": (600, 5, 30), "several windows": (500, 12, 3)}  # people, days and window

pytestmark = pytest.mark.parametrize("model", ["rules", "default"])


@cache
def clicks_of(log):
    people, days, _ = LOGS[log]
    return decode(simulate(SITES["shop"], people, days, seed=1).lines().splitlines()).clicks


def new_site(model, log):
    return Site(ip_model(8, transitivity=2.0) if model == "rules" else load_model(model), window_days=LOGS[log][2])


@cache
def reference(model, log):
    site = new_site(model, log)
    site.replay(MemoryLog(clicks_of(log)), DAY_S)
    return site


def inferred_pairs(rows):
    pairs = (pair for group in groups_of(rows) for pair in combinations(sorted(group), 2))
    return {(a, b) for a, b in pairs if not (rows[a].user_id and rows[b].user_id)}


def logins(rows):
    return {visitor: (row.user_id, row.basis == "shared") for visitor, row in rows.items()}


def by_pair(site):
    return everything(site.pipeline.graph.tables["pairs"]).rows[["first", "second", "latest", "kept", "baseline"]]


def assert_same_answer(site, expected):
    assert logins(site.rows) == logins(expected.rows)
    assert (site.accepted, site.duplicate, site.visits) == (expected.accepted, expected.duplicate, expected.visits)
    found, wanted = inferred_pairs(site.rows), inferred_pairs(expected.rows)
    assert len(wanted) > 20
    assert len(found & wanted) >= 0.995 * len(found | wanted)


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize(("step_s", "batch_clicks"), [(HOUR_S, 1 << 17), (None, 1 << 17), (DAY_S, 100)])
def test_the_step_and_the_batch_size_do_not_change_the_groups(model, log, step_s, batch_clicks):
    site = new_site(model, log)
    site.replay(MemoryLog(clicks_of(log), batch_clicks), step_s)
    assert_same_answer(site, reference(model, log))


@pytest.mark.parametrize("seed", range(2))
def test_within_a_window_the_order_of_arrival_does_not_change_the_groups(model, seed):
    site, clicks = new_site(model, "within a window"), clicks_of("within a window")
    for batch in np.array_split(np.random.default_rng(seed).permutation(len(clicks)), 20):
        site.send_clicks(clicks.take(batch))
    assert_same_answer(site, reference(model, "within a window"))


@pytest.mark.parametrize("late_share", [0.02, 0.2, 1])
def test_clicks_that_trickle_in_up_to_an_hour_late_across_midnights_do_not_change_the_groups(model, late_share):
    site = new_site(model, "several windows")
    for number, messages in enumerate(trickled(clicks_of("several windows"), late_share)):
        site.add(messages, solve=number % 10 == 0)
    site.add([], solve=True)
    assert_same_answer(site, reference(model, "several windows"))
    # A small difference in a pair's standing would add up over months, and move groups that this log is too short for.
    assert plain(by_pair(site)) == plain(by_pair(reference(model, "several windows")))
