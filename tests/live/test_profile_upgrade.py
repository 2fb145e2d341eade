"""The profile tables of release 0.1.0 get today's indexes. released/make_stages.py says which clicks they hold."""

import numpy as np

from stitch_core.base.units import day_of
from stitch_core.messages import Tally, Visits
from stitch_core.profile import ProfileStage
from stitch_core.replay.pipeline import step_fully
from stitch_core.settings import Settings
from stitch_core.state.table import Patch
from streams.formats.table_upgrades import upgraded_tables
from tests.live.test_migration import restored
from tests.support.clicks import HOME, click, decoded, passers
from tests.support.profiles import arriving, erasure, rows_held
from tests.support.stages import Running

STORED = [click("ann-phone", user_id="ann"), click("home-1", ip=HOME)]


def only(kind, outputs):
    (output,) = (it for it in outputs if isinstance(it, kind))
    return output


def test_a_stored_click_is_a_duplicate_until_it_leaves_the_window():
    profile = restored("profile")
    for day in range(1, 31):
        step_fully(profile, arriving(passers(day)))
    assert only(Tally, profile.step(arriving(STORED))) == Tally(accepted=0, duplicate=2)
    step_fully(profile, arriving(passers(31)))
    assert only(Tally, profile.step(arriving(STORED))) == Tally(accepted=2, duplicate=0)


def test_a_stored_visit_goes_on_with_its_login():
    visits = only(Visits, restored("profile").step(arriving([click("ann-phone", minute=610)])))
    assert (visits.rows["clicks"].tolist(), visits.user_ids.tolist()) == ([2], ["ann"])


def test_all_that_was_stored_expires():
    host = Running(lambda: restored("profile"))
    for day in range(3, 405, 3):
        step_fully(host.stage, arriving(passers(day)))
    host.step([erasure([record["visitor_id"] for record in passers(0)])])
    assert rows_held(host) == {}


def test_a_busy_visitors_fingerprints_are_found_without_their_time_of_day():
    old, new = ([click("busy", 0, minute + offset) for minute in range(1000)] for offset in (0, 0.5))
    clicks = decoded(old).rows
    seen = np.zeros(len(clicks), [("owner", "u8"), ("day", "u2")])
    seen["owner"], seen["day"] = clicks["visitor"], day_of(clicks["time_us"])
    stored = {"seen": Patch(np.sort(clicks["fingerprint"]), seen, None, None, clicks["fingerprint"][:0])}
    profile = ProfileStage(Settings())
    for name, patch in upgraded_tables("profile", stored).items():
        profile.tables[name].load(patch)
    assert only(Tally, profile.step(arriving(old + new))) == Tally(accepted=1000, duplicate=1000)
    assert only(Tally, profile.step(arriving(old + new))) == Tally(accepted=0, duplicate=2000)
