from functools import partial
from itertools import chain, islice, permutations

import numpy as np
import pytest

from stitch_core.base.units import DAY_US, LAST_DAY
from stitch_core.clicks.hashes import id_hashes
from stitch_core.match import MatchStage
from stitch_core.match.stage import STEP_S
from stitch_core.messages import Erasure
from stitch_core.settings import Settings
from stitch_core.window.clock import census
from tests.support.clicks import CAFE, FIRST_DAY, HOME, TODAY, click, decoded, passers
from tests.support.disks import everything
from tests.support.models import ip_model
from tests.support.site import Site, told
from tests.support.stages import Restarting, Running, for_match, fully, profile_stage


def linked_site(**settings):
    site = Site(**settings)
    site.send(click("a", ip=HOME, user_id="account-1"), click("b", ip=HOME), *passers(0))
    assert site.groups == [["a", "b"]]
    return site


def test_a_refusal_splits_and_drops_the_profile():
    site = linked_site()
    profiles = len(site.pipeline.matches[0].tables["buckets"])
    assert told(site.send(click("b", minute=700, ip=HOME, consent=False))) == [("split", "consent", "b")]
    assert len(site.pipeline.matches[0].tables["buckets"]) == profiles - 1
    assert site.send(click("b", minute=800, ip=HOME)) == []


def test_a_refusal_keeps_the_login_and_frees_its_guests():
    site = linked_site()
    events = site.send(click("a", minute=700, consent=False), click("c", user_id="account-1", consent=False))
    assert site.groups == [["a", "c"]]
    assert ("split", "consent", "b") in told(events)


def test_a_grant_counts_only_the_clicks_from_then_on():
    site = linked_site()
    site.send(click("b", minute=700, consent=False))
    assert site.send(click("b", minute=800, consent=True)) == []
    site.send(click("b", minute=900, ip=HOME))
    assert site.groups == [["a", "b"]]


@pytest.mark.parametrize("last", [True, False])
def test_the_latest_consent_decides_in_any_order_of_arrival(last):
    said = [click("b", minute=minute, ip=HOME, consent=c) for minute, c in ((60, last), (120, not last), (180, last))]
    for order in permutations(said):
        site = Site()
        for record in (click("a", ip=HOME), *order):
            site.send(record)
        assert site.groups == ([["a", "b"]] if last else [])


def test_a_refusal_beats_a_grant_at_the_same_instant():
    site = linked_site()
    site.send(click("b", minute=700, ip=HOME, consent=False), click("b", minute=700, ip=HOME, consent=True))
    assert site.groups == []


def test_silence_can_be_set_to_mean_no():
    site = Site(assume_consent=False)
    site.send(click("a", ip=HOME), click("b", ip=HOME, consent=True))
    assert site.groups == []
    site.send(click("a", minute=700, ip=HOME, consent=True))
    assert site.groups == [["a", "b"]]


def test_consent_on_a_first_click_is_not_the_reason_for_a_merge():
    events = Site(assume_consent=False).send(*(click(visitor, ip=HOME, consent=True) for visitor in "ab"))
    assert told(events) == [("merge", "evidence", "a", "b")]


def test_a_refusal_outlasts_the_window():
    site = linked_site(window_days=3)
    site.send(click("b", minute=700, consent=False))
    site.wait(20)
    site.send(click("b", 20, ip=CAFE), click("c", 20, ip=CAFE))
    assert site.groups == []


@pytest.mark.parametrize("steps", [(1, 1, 1), (2, 1), (1, 2), (3,)])
def test_a_grant_does_not_revive_a_link_from_before_the_refusal(steps):
    site = linked_site(window_days=3)
    parts = [passers(4), [click("b", 4, consent=False)], [click("b", 4, minute=700, consent=True)]]
    for count in steps:
        site.send(*(record for part in parts[:count] for record in part))
        parts = parts[count:]
    assert site.groups == []


def test_clicks_just_before_a_refusal_are_dropped_though_a_grant_follows_at_once():
    site = linked_site()
    site.send(click("b", minute=601, consent=False), click("b", minute=602, consent=True))
    assert site.groups == []


@pytest.mark.parametrize("minute", [20, 90])
@pytest.mark.parametrize("has_refused", [False, True])
def test_expiry_splits_nobody_whose_consent_began_on_the_day_that_leaves(minute, has_refused):
    site = Site(window_days=2, assume_consent=has_refused)
    site.send(*passers(0), *[click("a", minute=100, consent=False)] * has_refused)
    site.send(*(click(visitor, ip=HOME, consent=True) for visitor in "ab"))
    site.wait(1, 2)
    site.send(*passers(3, minute=10))  # the clock moves, and match still holds the day that is about to leave
    site.send(click("a", 3, minute, ip=CAFE))
    site.wait(3)
    assert site.groups == [["a", "b"]]


@pytest.mark.parametrize("commits", [(3,), (1, 2), (2, 1), (1, 1, 1)])
@pytest.mark.parametrize("is_one_step", [False, True])
def test_a_refusal_after_midnight_also_takes_the_day_that_is_about_to_leave_from_match(commits, is_one_step):
    model, settings = ip_model(), Settings(window_days=2)
    profile, match = profile_stage(model, settings), MatchStage(model, settings)

    def profiled(records):
        return for_match(profile.step([census(clicks := decoded(records), TODAY), clicks]))

    for records in ([click("a", ip=HOME), *passers(0)], passers(1), passers(2), passers(3, minute=10)):
        match.step(profiled(records))
    later = iter([click("a", 3, 20, consent=False), click("a", 3, 21, consent=True), click("a", 3, 50, ip=CAFE)])
    sent = [profiled(list(islice(later, count))) for count in commits]
    for messages in [list(chain(*sent))] if is_one_step else sent:
        match.step(messages)
    held = match.shards[0].evidence.summarise(id_hashes(["a"]), FIRST_DAY + 3, FIRST_DAY + 3)
    assert held.tokens.sizes[0] > 0
    assert not held.has_earlier[0]


@pytest.mark.parametrize("host", [Running, Restarting])
@pytest.mark.parametrize("how", ["refusal", "late refusal", "refusal and erasure"])
def test_only_a_refusal_from_after_midnight_waits_for_a_move_of_the_window(host, how):
    model, settings, tick_s, now_s = ip_model(), Settings(window_days=2), [0.0], [0.0]

    def timer():
        now_s[0] += tick_s[0]
        return now_s[0]

    profile, match = profile_stage(model, settings), host(partial(MatchStage, model, settings, timer=timer))

    def send(*records):
        match.step(for_match(profile.step([census(clicks := decoded(records), TODAY), clicks])))

    def days_held():
        buckets = everything(match.stage.tables["buckets"])
        owned = buckets.rows["visitor"][buckets.items.owners] == id_hashes(["a"])[0]
        return {day - FIRST_DAY for day in (buckets.items.items["entry"][owned] & LAST_DAY).tolist()}

    for day in range(3):
        send(click("a", day, ip=HOME), *passers(day))
    tick_s[0] = STEP_S  # no step has any time to work
    send(*passers(3))
    send(click("a", 2 if how == "late refusal" else 3, 700, consent=False))
    send(click("a", 3, 800, consent=True, ip=CAFE))
    if how == "refusal and erasure":
        until_us = np.array([(FIRST_DAY + 4) * DAY_US])
        match.step(for_match(profile.step([Erasure(id_hashes(["a"]), until_us, np.zeros(0, np.uint64), 0)])))
    left = set() if how == "refusal and erasure" else {3}
    assert days_held() == ({0, 1, 2, 3} if how == "refusal" else left)
    tick_s[0] = 0
    fully(match, [])
    assert days_held() == left
    assert not len(match.stage.tables["withdrawals"])
