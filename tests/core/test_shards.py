"""Match gives the same groups on any partitions, however its work is cut into steps, and across a change of shards."""

from dataclasses import replace as replace_fields
from functools import cache, partial
from itertools import count

import numpy as np
import pytest
from msgspec.structs import replace

from stitch_core.base.units import LAST_DAY
from stitch_core.decode import decode
from stitch_core.features.zones import ZONES
from stitch_core.match import MatchStage
from stitch_core.match.stage import STEP_S
from stitch_core.messages import CatchingUp, Hurry, Scores
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from stitch_core.window.clock import census
from streams.models.files import load_model
from streams.storage.checkpoint import Checkpoint
from streams.worker.warm_start import resume_shards, save_shards
from tests.support.clicks import CAFE, CITIES, HOME, OFFICE, TODAY, address, click, decoded, passers
from tests.support.disks import everything
from tests.support.feed import groups_of, table_of
from tests.support.models import ip_model
from tests.support.operated import Operated
from tests.support.site import MemoryLog
from tests.support.stages import Evicting, Restarting, Running, for_match, fully
from tests.support.trickle import trickled

WINDOW_DAYS = 2


@cache
def shop():
    return decode(simulate(SITES["shop"], 400, 6, seed=2).lines().splitlines()).clicks


def default(shards):
    return replace(load_model("default"), shards=shards)


def replayed(model, **shape):
    site, log = Operated(model, window_days=WINDOW_DAYS, **shape), MemoryLog(shop())
    for day in log.days:
        for clicks in log.batches(day):
            site.send_clicks(clicks)
    return site


@cache
def reference():
    groups = replayed(default(3)).groups
    assert len(groups) > 40
    return groups


def held(site):
    return [len(everything(host.stage.tables["buckets"]).keys) for host in site.matches]


@pytest.mark.parametrize(("partitions", "host"), [(2, Running), (3, Evicting), (4, Running)])
def test_partitions_do_not_change_the_groups(partitions, host):
    assert replayed(default(3), partitions=partitions, host=host).groups == reference()


@pytest.mark.parametrize("ending", [None, "crash", "stop"])
def test_short_steps_late_clicks_and_restarts_do_not_change_the_groups(ending, tmp_path):
    """Match gets a few short steps for each batch, so it is always behind, and is often rebuilt in mid-job."""
    site, dice = Operated(default(3), window_days=WINDOW_DAYS), np.random.default_rng(0)
    timer = partial(next, count(step=STEP_S / 12))
    match = Evicting(partial(MatchStage, default(3), Settings(window_days=WINDOW_DAYS), timer=timer))
    cut_short = resumed = 0
    for number, batch in enumerate(trickled(shop(), late_share=0.5)):
        profiled = for_match(fully(site.profiles[0], batch))
        outputs = match.step(profiled)
        while match.stage.owed.work and (dice.random() < 0.5 or (match.stage.owed.holds_input and number % 2)):
            outputs += match.step([])
        cut_short += bool(match.stage.owed.work)
        if ending and dice.random() < 0.05:
            if ending == "stop":
                while match.stage.wind_down() and dice.random() < 0.8:
                    outputs += match.step([])
                save_shards(match.stage, tmp_path, Checkpoint("one", time_s=number))
            match._start()
            resume_shards(match.stage, tmp_path, Checkpoint("one", time_s=number))
            resumed += sum(shard.is_loaded for shard in match.stage.shards)
        site.graph.step(outputs)
    site.graph.step(fully(match, []))
    assert cut_short > 50
    assert (resumed > 5) == (ending == "stop")
    assert sorted(map(sorted, groups_of(table_of(site.graph.stage.rows())))) == reference()


@pytest.mark.parametrize(("commit_s", "window_days", "is_resumed"), [(1, 2, True), (2, 2, False), (1, 3, False)])
def test_a_saved_shard_is_used_only_with_its_own_commit_and_settings(commit_s, window_days, is_resumed, tmp_path):
    saved = MatchStage(ip_model(), Settings(window_days=2))
    saved.step([])
    save_shards(saved, tmp_path, Checkpoint("one", time_s=1))
    stage = MatchStage(ip_model(), Settings(window_days=window_days))
    resume_shards(stage, tmp_path, Checkpoint("one", time_s=commit_s))
    assert stage.shards[0].is_loaded == is_resumed
    assert not list(tmp_path.iterdir())


def test_each_partition_holds_only_its_own_visitors():
    site = Operated(replace(ip_model(), shards=3), partitions=3)
    site.send(
        *(click(f"v{n}-{at}", ip=f"84.1.{at}.7", **city) for at, city in enumerate(CITIES) for n in range(at + 1))
    )
    assert held(site) == [1, 2, 3]
    assert site.groups == [["v0-1", "v1-1"], ["v0-2", "v1-2", "v2-2"]]


def test_an_address_counts_only_in_the_shard_where_its_crowd_is():
    """Two neighbours use one carrier's address in another city. At home it would look like theirs alone."""
    site = Operated(replace(ip_model(), shards=3))
    site.send(*(click(f"local-{n}", minute=900, ip=CAFE, **CITIES[1]) for n in range(5)))
    site.send(*(click(v, minute=900, ip=CAFE, **CITIES[1]) for v in "ab"), *(click(v, **CITIES[0]) for v in "ab"))
    assert site.groups == []


def test_a_pair_stands_while_any_shard_has_it():
    site = Operated(replace(ip_model(), shards=3), partitions=3, host=Restarting)
    site.send(*(click(v, 0, at, ip=ip, **CITIES[at // 100]) for v in "ab" for at, ip in ((0, HOME), (100, CAFE))))
    site.send(*(click(f"guest-{n}", ip=HOME, **CITIES[0]) for n in range(5)))
    assert site.groups == [["a", "b"]]
    site.send(*(click(f"other-{n}", ip=CAFE, **CITIES[1]) for n in range(5)))
    assert site.groups == []


@pytest.mark.parametrize("host", [Running, Restarting])
def test_a_model_with_other_shards_takes_over_without_a_split(host):
    site = Operated(ip_model(), partitions=3, host=host, window_days=2)
    site.send(*passers(0), *(click(v, ip=HOME, **CITIES[1]) for v in "ab"))
    site.wait(1, 2, 3)
    site.send(*(click(v, 3, ip=CAFE, **CITIES[2]) for v in "cd"))
    assert held(site) == [12, 0, 0]
    for shards, visitors in ((3, [10, 0, 2]), (1, [12, 0, 0])):
        assert site.adopt(replace(ip_model(), shards=shards)) == []
        assert (site.groups, held(site)) == ([["a", "b"], ["c", "d"]], visitors)
    site.adopt(LOGINS_ONLY)
    assert site.groups == []


def test_a_link_that_rests_on_the_leaving_day_is_not_made_in_the_hour_after_midnight():
    site = Operated(window_days=1)
    site.send(*passers(0), click("old", ip=HOME), click("recent", 1, ip=CAFE), *passers(1))
    assert site.send(*(click(v, 2, minute=10, ip=ip) for v, ip in (("new", HOME), ("newer", CAFE))))
    assert site.groups == [["newer", "recent"]]
    assert site.wait(2) == []


def test_a_click_that_arrives_after_midnight_still_meets_the_leaving_day():
    site = Operated(window_days=1)
    site.send(*passers(0), click("old", ip=HOME), *passers(1))
    site.send(click("first", 2, minute=1))
    site.send(click("late", 1, minute=1430, ip=HOME))
    site.wait(2)
    assert site.groups == [["late", "old"]]


def test_on_a_backlog_match_scores_only_now_and_then():
    now_s, profile = [0.0], ProfileStage(Settings())
    match = MatchStage(ip_model(), Settings(), timer=lambda: now_s[0])

    def scores_a_pair(number, *more):
        profiled = profile.step([decoded([click(f"{side}{number}", ip=address(number)) for side in "ab"])])
        return any(isinstance(it, Scores) and len(it.first) for it in match.step([*more, *for_match(profiled)]))

    assert scores_a_pair(0)
    assert not scores_a_pair(1, CatchingUp())
    assert match.owed.work
    now_s[0] = 60
    assert scores_a_pair(2, CatchingUp())
    assert scores_a_pair(3)
    assert not match.owed.work


def test_on_a_backfill_match_scores_only_at_the_end():
    now_s, profile = [0.0], ProfileStage(Settings())
    match = MatchStage(ip_model(), Settings(), timer=lambda: now_s[0])
    for day in range(5):
        now_s[0] += 60
        clicks = decoded([*passers(day), *(click(f"{side}{day}", day, ip=address(day)) for side in "ab")])
        outputs = match.step([CatchingUp(), *for_match(profile.step([census(clicks, TODAY), clicks]))])
    assert not any(isinstance(it, Scores) and len(it.first) for it in outputs)
    assert sum(len(it.first) for it in match.step([]) if isinstance(it, Scores)) >= 1


def test_clicks_wait_for_a_move_of_the_window_only_once_a_second_move_is_due():
    settings, holds = Settings(window_days=2), []
    profile, match = ProfileStage(settings), MatchStage(ip_model(), settings, timer=partial(next, count(step=STEP_S)))
    for day in range(4):  # no step has any time to work
        clicks = decoded([*passers(day), click(f"noon{day}", day, 720)])
        match.step(for_match(profile.step([replace_fields(census(clicks, TODAY), open_day=LAST_DAY), clicks])))
        holds.append(match.owed.holds_input)
    assert holds == [False, True, True, True]


def test_in_a_hurry_match_takes_shorter_steps_and_still_gets_done():
    def steps(*more):
        profile = ProfileStage(Settings())
        match = MatchStage(ip_model().with_shards(8), Settings(), timer=partial(next, count(step=STEP_S / 100)))
        profiled = profile.step([decoded([click(visitor, ip=HOME) for visitor in "ab"])])
        made = [match.step([*more, *for_match(profiled)])]
        while match.owed.work:
            made.append(match.step([*more]))
        return len(made)

    assert steps(Hurry()) > steps()


def test_profiles_that_share_a_step_are_stored_as_they_would_be_one_by_one():
    clicks = decode(simulate(SITES["shop"], 60, 3, 0).lines().splitlines()).clicks
    profile, parts = ProfileStage(Settings()), np.array_split(np.arange(len(clicks)), 12)
    commits = [for_match(profile.step([clicks.take(part)])) for part in parts]
    together, singly = (MatchStage(ip_model(), Settings()) for _ in range(2))
    together.step([message for commit in commits for message in commit])
    for commit in commits:
        singly.step(commit)
    found, expected = (stage.tables["buckets"].export_all().items for stage in (together, singly))
    assert len(expected.items) > 1000
    assert (found.bounds.tolist(), found.items.tobytes()) == (expected.bounds.tolist(), expected.items.tobytes())


@pytest.mark.parametrize("host", [Running, Restarting])
@pytest.mark.parametrize("partitions", [1, 2, 3])
def test_other_shards_still_know_that_an_address_was_once_crowded(partitions, host):
    site = Operated(partitions=partitions, host=host, window_days=2)
    place = {"ip": OFFICE, "lat": 48.85, "lon": 2.35}
    site.send(*passers(0), *(click(f"v{n}", **place) for n in range(8)))
    site.send(*passers(1), *(click(v, 1, **place) for v in "ab"))
    site.wait(2, 3)
    turned = [(3, tuple((zone + turn) % 3 for zone in range(ZONES))) for turn in (1, 2)]
    for shards, layout in ((3, ()), *turned, (16, ()), (5, ()), (1, ())):
        site.adopt(ip_model().with_shards(shards, layout))
        assert site.groups == []
