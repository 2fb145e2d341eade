import numpy as np
import pytest

from stitch_core.base.pauses import without_pausing
from stitch_core.features.population import COUNT_STEPS
from stitch_core.features.summary import summarise
from stitch_core.learn.windows import windows_of
from stitch_core.match.block import Blocker
from stitch_core.match.neighbours import NEIGHBOUR_KINDS, Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.messages import Profiles
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.browsing import browsing_days
from tests.support.clicks import TODAY, click, decoded
from tests.support.site import MemoryLog

COUNT = 3


def scan(profile_index):
    """Each visitor with its nearest, from a table of all cosines."""
    slots = profile_index.profiles.slots()
    terms, _, kind_totals, site = profile_index.population(slots)
    has = np.zeros((len(slots), len(site.keys)))
    has[terms.owners, terms.items["key"]] = 1
    has *= np.isin(site.keys["kind"], NEIGHBOUR_KINDS)
    log_crowds = np.log(np.maximum(COUNT_STEPS[site.keys["crowd_step"]], 1)).astype(float)
    shared = has * (site.log_total - log_crowds) ** 2 @ has.T * (1 - np.eye(len(slots)))
    lengths = np.linalg.norm(kind_totals["norm"][:, NEIGHBOUR_KINDS], axis=1)
    cosines = np.divide(shared, np.outer(lengths, lengths), where=shared > 0, out=np.zeros_like(shared)).round(6)
    return {
        frozenset((slot, slots[other]))
        for slot, row in zip(slots, cosines, strict=True)
        for other in np.lexsort((profile_index.profiles.keys[slots], -row))[:COUNT]
        if row[other] > 0
    }


@pytest.mark.parametrize("seed", range(3))
def test_rescoring_only_what_follow_names_keeps_the_pairs_of_a_scan(seed):
    profile, profile_index = ProfileStage(Settings()), ProfileIndex(set(NEIGHBOUR_KINDS))
    neighbours, pairs = Neighbours(profile_index, COUNT), set()
    blocker, records = Blocker(profile_index, {}, 1, neighbours), [r for day in browsing_days(seed, 3) for r in day]
    for at in range(0, len(records), 10):
        for said in profile.step([decoded(records[at : at + 10])]):
            if isinstance(said, Profiles):
                profile_index.put(said.visitors, *summarise(said.buckets), by_expiry=False)
        stale = without_pausing(neighbours.follow(profile_index.refresh()))
        pairs = {pair for pair in pairs if pair.isdisjoint(stale)}
        pairs |= {frozenset(pair) for block in blocker.candidates(stale) for pair in zip(*block, strict=True)}
        assert pairs == scan(profile_index)
    assert len(pairs) > 100


def test_a_page_that_very_many_visitors_have_makes_no_neighbours():
    records = [click(f"v{at}", url="a.io/") for at in range(500)] + [click(v, url="b.io/") for v in ("v0", "v1")]
    window = windows_of(MemoryLog(decoded(records)), Settings(), TODAY)[-1]
    assert len(window.with_neighbours(COUNT).candidates({})[0]) == 1
