"""The site's age: its days of evidence, and the threshold that goes by them."""

import numpy as np
import pytest
from msgspec.structs import replace

from stitch_core.base.arrays import bit_count
from stitch_core.base.units import LAST_DAY
from stitch_core.match import MatchStage
from stitch_core.messages import Scores
from stitch_core.model.model import Cut
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.clicks import CAFE, HOME, click, decoded
from tests.support.models import ip_model
from tests.support.site import Site
from tests.support.stages import Restarting, Stages

CAUTIOUS_AT_FIRST = replace(ip_model(), cut=Cut(0.4, young=((2.5, 0.6),)))


def usual(day, count=300):
    return [click(f"{day}-{n}", day, minute=n * 1380 // count + later) for n in range(count) for later in (0, 40)]


def age_after(*records):
    _, matched, _ = Stages(ip_model(), Settings()).send(decoded(records))
    return [message for message in matched if isinstance(message, Scores)][-1].days


@pytest.mark.parametrize(("days", "age"), [([0], 0.75), ([0, 1], 1.5), (range(6), 5.5), ([0, 20], 2.5)])
def test_the_age_counts_days_with_visitors(days, age):
    assert age_after(*(record for day in days for record in usual(day))) == age


def test_neither_bots_nor_a_few_wrong_clocks_make_a_site_older():
    bots = [click(f"bot{n}", -(n % 20)) for n in range(2000)]
    assert age_after(*usual(0), *bots, *(click("slow", -9, minute) for minute in (0, 60))) == age_after(*usual(0))


@pytest.mark.parametrize("window_days", [3, 30])
def test_a_link_waits_until_the_site_is_old_enough_and_expiry_never_makes_it_young_again(window_days):
    stages = Stages(CAUTIOUS_AT_FIRST, Settings(window_days=window_days), matches=2, host=Restarting)
    stages.send(decoded([*usual(0), click("a", ip=HOME), click("b", ip=HOME), click("b", ip=CAFE)]))
    joined = []
    for day in (1, 2, 3, 50):
        stages.send(decoded(usual(day)))
        joined.append(stages.rows["a"].identity_id == stages.rows["b"].identity_id)
    assert joined == [False, True, True, True]


def test_a_strong_link_does_not_wait():
    site = Site(CAUTIOUS_AT_FIRST)
    site.send(click("a", ip=HOME), click("b", ip=HOME))
    assert site.groups == [["a", "b"]]


@pytest.mark.parametrize("window_days", [31, 32, 90, 400])
def test_days_a_month_apart_are_never_taken_for_the_same(window_days):
    days = range(0, window_days + 1, 16)
    settings = Settings(window_days=window_days)
    match = MatchStage(ip_model(), settings)
    (shard,), clicks = match.shards, decoded([click(f"v{d}", d, ip=HOME) for d in days])
    match.step(ProfileStage(settings).step([clicks]))
    tokens = shard.evidence.summarise(clicks.visitors.keys, 0, LAST_DAY).tokens
    assert bit_count(np.bitwise_or.reduce(tokens.items["days"][tokens.bounds[:-1]])) == len(days)
