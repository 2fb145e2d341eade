"""Visitors expire with the same effect, however far any task falls behind the others."""

from functools import cache

import msgspec
import numpy as np
import pytest

from stitch_core.base.units import DAY_US, HOUR_US
from stitch_core.clicks.batch import Consent
from stitch_core.decode import decode
from stitch_core.settings import Settings
from streams.models.files import load_model
from tests.live.answers import pairs, shop_arrivals
from tests.support.racing import Race
from tests.support.site import MemoryLog, Site
from tests.support.trickle import trickled

DAYS = {"window_days": 2, "retention_days": 4}


@cache
def shop():
    """The model, the clicks, and the pairs of their replay."""
    model = msgspec.structs.replace(load_model("default"), shards=5)
    clicks, site = decode(shop_arrivals(1000, 12, seed=1, checkouts=0.2)).clicks, Site(model, **DAYS)
    site.replay(MemoryLog(clicks), 86_400)
    assert sum(event.type == "erase" for event in site.events) > 5
    return model, clicks, pairs(site.rows)


@pytest.mark.parametrize("seed", range(2))
def test_racing_partitions_give_the_groups_of_a_replay(seed):
    model, clicks, expected = shop()
    race = Race(model, Settings(**DAYS), seed)
    race.send(trickled(clicks, late_share=0))
    assert pairs(race.fold.rows) == expected


@pytest.mark.parametrize(("seed", "refusing"), [(0, 0), (1, 0), (0, 0.05), (1, 0.05)])
def test_a_race_equals_a_replay_though_consent_comes_and_goes_and_visitors_turn_into_crawlers(seed, refusing):
    model, clicks = shop()[0], decode(shop_arrivals(1500, 9, seed=2)).clicks
    # Within a day's first hour, a refusal reaches a worker's match before the move of the window, and a replay's after.
    is_later = clicks.rows["time_us"] % DAY_US >= HOUR_US
    refuses = is_later & (np.random.default_rng(seed).random(len(clicks)) < refusing)
    clicks.rows["consent"] = np.where(refuses, Consent.REFUSED.value, Consent.GRANTED.value)
    clicks.rows["crawler"] |= refuses & (clicks.rows["fingerprint"] % 10 == 0)
    settings = {"window_days": 3, "assume_consent": False}
    site, race = Site(model, **settings), Race(model, Settings(**settings), seed)
    site.replay(MemoryLog(clicks), 86_400)
    race.send(trickled(clicks, late_share=0))
    assert pairs(race.fold.rows) == pairs(site.rows)


def test_midnights_within_one_step_give_the_groups_of_a_replay():
    model, clicks, expected = shop()
    site = Site(model, **DAYS)
    site.add([message for commit in trickled(clicks, late_share=0) for message in commit], solve=True)
    assert pairs(site.rows) == expected
