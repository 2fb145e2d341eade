"""A shard's scorer holds little, gives memory back, and loses nothing by packing."""

from functools import cache

import numpy as np
import pytest

from stitch_core.base.arrays import Ragged
from stitch_core.base.pauses import without_pausing
from stitch_core.decode import decode
from stitch_core.features.population import MAX_WEIGHT
from stitch_core.features.tokens import KIND_SHIFT, TOKEN, TRAITS, Kind
from stitch_core.learn.windows import windows_of
from stitch_core.match.crowds import MOST_LISTED
from stitch_core.match.layer import Layer
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.shard_scorer import ShardScorer
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from streams.models.files import load_model
from tests.support.clicks import TODAY, address, click, decoded
from tests.support.site import MemoryLog


def profiles_of(clicks):
    index = windows_of(MemoryLog(clicks), Settings(), TODAY)[-1].profile_index
    slots = index.profiles.slots()
    return index.profiles.keys[slots], index.profiles.traits(slots), index.tokens(slots)


@cache
def shop():
    """Profiles of about 15 clicks each."""
    clicks = decode(simulate(SITES["shop"], 2000, 14, 1).lines().splitlines()).clicks
    return profiles_of(clicks)


def new_scorer():
    model = load_model("default")
    assert model.layers
    return ShardScorer(model, set(Kind))


def put(scorer, visitors, traits, tokens):
    """Returns the changed pairs, with their new predicates."""
    scorer.index.put(visitors, traits, tokens, by_expiry=False)
    changes = without_pausing(scorer.score(without_pausing(scorer.refresh())))
    return dict(zip(zip(changes.first, changes.second, strict=True), changes.new.tolist(), strict=True))


def withdraw(scorer, visitors):
    nothing = Ragged(np.zeros(len(visitors) + 1, np.int64), np.zeros(0, TOKEN))
    return put(scorer, visitors, np.zeros(len(visitors), TRAITS), nothing)


def allocated(owner, seen=None):
    """The bytes of all arrays that `owner` can reach, in use or not."""
    seen = set() if seen is None else seen
    if id(owner) in seen:
        return 0
    seen.add(id(owner))
    if isinstance(owner, np.ndarray):
        return allocated(owner.base, seen) if isinstance(owner.base, np.ndarray) else owner.nbytes
    parts = owner if isinstance(owner, list | tuple) else getattr(owner, "__dict__", {}).values()
    return sum(allocated(part, seen) for part in parts)


def test_a_profile_takes_two_kilobytes():
    scorer, profiles = new_scorer(), shop()
    empty = allocated(scorer)
    assert len(put(scorer, *profiles)) > 1000
    assert allocated(scorer) - empty < 2100 * len(profiles[0])


@pytest.mark.parametrize("addresses", [5, 5000], ids=["flooded", "scattered"])
def test_a_bot_that_clicks_once_takes_under_400_bytes(addresses):
    agent = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0"
    bots = [
        click(
            f"bot{n}", n % 9, n % 1400, ip=address(n % addresses), user_agent=agent, url=f"a.io/b/c/{n}", lat=5, lon=5
        )
        for n in range(5000)
    ]
    scorer = new_scorer()
    empty = allocated(scorer)
    put(scorer, *profiles_of(decoded(bots)))
    assert allocated(scorer) - empty < 400 * len(bots)


def test_profiles_that_leave_give_their_memory_back_and_leave_no_trace_in_the_scores():
    scorer, (visitors, traits, tokens) = new_scorer(), shop()
    empty, pairs = allocated(scorer), put(scorer, visitors, traits, tokens)
    full, staying = allocated(scorer) - empty, np.arange(0, len(visitors), 8)
    pairs |= withdraw(scorer, np.delete(visitors, staying))
    assert allocated(scorer) - empty < 0.3 * full
    fresh = put(new_scorer(), visitors[staying], traits[staying], tokens.take(staying))
    assert len(fresh) > 20
    assert {pair: predicates for pair, predicates in pairs.items() if any(predicates)} == fresh


def test_a_few_profiles_at_a_time_give_the_scores_of_all_at_once_and_reach_few_links(monkeypatch):
    (visitors, traits, tokens), described, describe = shop(), [], Layer.describe
    monkeypatch.setattr(Layer, "describe", lambda *given: (described.append(len(given[1])), describe(*given))[1])
    scorer, order = new_scorer(), np.random.default_rng(0).permutation(len(visitors))
    pairs = put(scorer, visitors[order[60:]], traits[order[60:]], tokens.take(order[60:]))
    all_links = sum(described)
    for at in order[:60].reshape(-1, 2):
        pairs |= put(scorer, visitors[at], traits[at], tokens.take(at))
    assert (sum(described) - all_links) / 30 < all_links / 4
    for at in order[60:120].reshape(-1, 2):
        pairs |= withdraw(scorer, visitors[at])
    staying = np.delete(order, range(60, 120))
    fresh = put(new_scorer(), visitors[staying], traits[staying], tokens.take(staying))
    assert {pair: predicates for pair, predicates in pairs.items() if any(predicates)} == fresh


def test_the_members_of_a_crowd_too_large_to_list_are_stale_at_its_steps_and_listed_once_it_shrinks():
    index, visitors = ProfileIndex({Kind.PAGE}), np.arange(1, 2 * MOST_LISTED + 2, dtype=np.uint64)

    def stale_after(visitors, pages):
        tokens = np.full(pages * len(visitors), np.array((Kind.PAGE << KIND_SHIFT, 1, 1), TOKEN))
        lists = Ragged(pages * np.arange(len(visitors) + 1), tokens)
        index.put(visitors, np.zeros(len(visitors), TRAITS), lists, by_expiry=False)
        return len(index.refresh())

    stale_after(visitors[:-2], 1)
    assert index.members(0).sizes.sum() == 0
    assert stale_after(visitors[-2:-1], 1) == 1
    assert stale_after(visitors[-1:], 1) == len(visitors)
    assert stale_after(visitors[MOST_LISTED:], 0) == len(visitors)
    assert index.members(0).sizes.sum() == MOST_LISTED
    stale_after(visitors, 1)
    assert index.members(4 * MOST_LISTED).sizes.sum() == len(visitors)


def test_tokens_and_traits_come_back_as_they_were_put():
    rng, kinds = np.random.default_rng(0), np.tile(np.arange(Kind.HALF_HOUR + 1, dtype=np.uint64), 200)
    tokens = np.zeros(len(kinds), TOKEN)
    tokens["token"] = kinds << np.uint64(KIND_SHIFT) | rng.integers(2**44, size=len(kinds), dtype=np.uint64)
    tokens["days"] = rng.choice([0, 1, 2**31, 5, 2**32 - 1], len(kinds))
    tokens["weight"] = rng.choice([1, 7, 8, 300, MAX_WEIGHT], len(kinds))
    words = rng.choice(np.array([0, 0, 1, 0xC5ABCDEF], np.uint32), 200 * TRAITS.itemsize // 4)
    traits, index, slots = words.view(TRAITS), ProfileIndex({Kind.IP, Kind.PAGE, Kind.IP_DAY}), np.arange(200)
    index.put(slots.astype(np.uint64), traits, Ragged(np.arange(0, len(kinds) + 1, 10), tokens), by_expiry=False)
    assert index.tokens(slots).items.tobytes() == tokens.tobytes()
    index.refresh()
    assert index.tokens(slots).items.tobytes() == tokens.tobytes()
    assert index.profiles.traits(slots).tobytes() == traits.tobytes()
