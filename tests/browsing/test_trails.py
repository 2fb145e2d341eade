import numpy as np
import pytest

from stitch_core.base.arrays import Ragged
from stitch_core.browsing.reader import Browsing, TrailReader
from stitch_core.browsing.trail import MOST_STEPS, views_of
from stitch_core.features.tokens import KIND_SHIFT, TOKEN, Kind
from stitch_core.learn.habits import habits
from stitch_core.learn.windows import windows_of
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.browsing import browsing_model, trails_of
from tests.support.clicks import TODAY, click, decoded
from tests.support.disks import everything
from tests.support.operated import Operated
from tests.support.site import MemoryLog
from tests.support.stages import contents


def reading(visitor, pages, day=0, minute=600, **fields):
    return [click(visitor, day, minute + at, url=f"a.io/{page}", **fields) for at, page in enumerate(pages)]


def held(site):
    """How many steps and embeddings are stored."""
    match = site.matches[0].stage
    steps, copied = (len(everything(stage.tables["trails"]).items.items) for stage in (site.profiles[0].stage, match))
    assert steps == copied
    return steps, len(match.shards[0].scorer.index.embeddings.table)


def test_a_full_trail_keeps_its_latest_steps_in_any_order_of_arrival():
    clicks = decoded([click("a", 0, at // 3, url=f"a.io/{at}") for at in range(MOST_STEPS + 100)])
    one, other = (ProfileStage(Settings(), keeps_trails=True) for _ in range(2))
    one.step([clicks])
    for part in np.array_split(np.random.default_rng(0).permutation(len(clicks)), 9):
        other.step([clicks.take(part)])
    assert contents(other)["trails"] == contents(one)["trails"]
    assert np.array_equal(one.trails.of(clicks.visitors.keys).items["time_us"], clicks.rows["time_us"][100:])


def test_a_model_that_reads_no_trails_keeps_none():
    site = Operated()
    site.send(*reading("a", "xyz"))
    assert held(site) == (0, 0)


def test_steps_leave_with_the_window():
    site = Operated(browsing_model(), window_days=2)
    site.send(*reading("a", "xyz"), *reading("a", "xy", day=1))
    assert held(site) == (5, 1)
    site.wait(1, 2, 3)
    assert held(site) == (2, 1)
    site.wait(4)
    assert held(site) == (0, 0)


def test_a_refusal_drops_the_trail_and_a_grant_starts_a_new_one():
    site = Operated(browsing_model())
    site.send(*reading("a", "xyz"))
    site.send(*reading("a", "x", minute=610, consent=False))
    assert held(site) == (0, 0)
    site.send(*reading("a", "x", minute=605), *reading("a", "yz", minute=615, consent=True))
    assert held(site) == (2, 1)


def test_forgetting_a_visitor_erases_its_trail_and_embedding():
    site = Operated(browsing_model())
    site.send(*reading("a", "xyz"), *reading("b", "pq"))
    site.forget(["a"])
    assert held(site) == (2, 1)


def test_a_page_is_viewed_once_a_visit():
    views = views_of(trails_of(reading("a", "xyxz") + reading("a", "zx", minute=700))).items
    x, y, z = views["urls"][:3, -1]
    assert views["urls"][:, -1].tolist() == [x, y, z, z, x]
    assert views[["place", "pause"]].tolist() == [(0, 11), (1, 6), (2, 6), (0, 11), (1, 6)]


def test_openings_weigh_more_the_earlier_they_come_and_habits_have_the_models_weight():
    trails = trails_of(reading("a", "abcdefgh") + reading("a", "b", minute=700))
    pages = trails.items["urls"][:8, -1].tolist()
    browsing = Browsing(1, {pages[7]: 40, 1: 5})
    assert weights(trails, Kind.OPENING, browsing) == dict(zip(pages, (6, 5 + 6, 4, 3, 2, 1), strict=False))
    assert weights(trails, Kind.HABIT, browsing) == {pages[7]: 40}


def weights(trails, kind, browsing=Browsing(1)):  # noqa: B008
    """By value, for the one visitor's tokens of a kind."""
    tokens, _ = TrailReader(browsing).read(Ragged(np.zeros(2, np.int64), np.zeros(0, TOKEN)), trails)
    own = tokens.items[tokens.items["token"] >> KIND_SHIFT == kind]
    return {token % (1 << KIND_SHIFT): weight for token, weight in own[["token", "weight"]].tolist()}


def test_a_path_is_two_pages_in_order_within_a_visit():
    trails = trails_of(reading("a", "xyz") + reading("a", "xy", minute=700) + reading("a", "yx", minute=800))
    assert sorted(weights(trails, Kind.PATH).values()) == [1, 1, 2]


def test_a_page_that_follows_another_at_once_is_no_choice():
    records = reading("a", "xyz")
    records[1]["timestamp"] = records[0]["timestamp"] + 2
    trails = trails_of(records)
    x, _, z = trails.items["urls"][:, -1].tolist()
    assert weights(trails, Kind.CHOICE) == {x: 1, z: 1}


@pytest.mark.parametrize(("visitors", "count"), [(3, 0), (8, 10)])
def test_habits_are_the_pages_that_several_visitors_start_with(visitors, count):
    records = [record for number in range(visitors) for record in reading(f"v{number}", "abcdefghijklm")]
    found = habits(windows_of(MemoryLog(decoded(records)), Settings(), TODAY))
    assert found.keys() == set(trails_of(records).items["urls"][:count, -1].tolist())
