import random
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from stitch_core.match import MatchStage
from stitch_core.messages import Scores
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.clicks import address, click, decoded
from tests.support.models import IP_CAP, ip_model


def scan(addresses):
    crowds = Counter(ip for own in addresses.values() for ip in own)
    return {
        (a, b): len(addresses[a] & addresses[b]) / len(addresses[a] | addresses[b])
        for a, b in combinations(sorted(addresses), 2)
        if any(crowds[ip] <= IP_CAP for ip in addresses[a] & addresses[b])
    }


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_the_pairs_told_are_those_of_a_scan_of_all_pairs(seed, partitions):
    rng, profile = random.Random(seed), ProfileStage(Settings())
    matches = [MatchStage(ip_model(), Settings(), number, partitions) for number in range(partitions)]
    addresses, told, withdrawn = defaultdict(set), {}, 0
    for minute in range(15):
        records = [click(f"v{rng.randrange(50)}", 0, minute, ip=address(rng.randrange(30))) for _ in range(8)]
        clicks = decoded(records)
        for visitor, ip in clicks.rows[["visitor", "ip"]].tolist():
            addresses[visitor].add(ip)
        profiled = profile.step([clicks])
        for scores in (out for match in matches for out in match.step(profiled) if isinstance(out, Scores)):
            for a, b, values in zip(scores.first.tolist(), scores.second.tolist(), scores.predicates, strict=True):
                told[a, b] = values[PREDICATES.index("SimIP")] / PREDICATE_SCALE
                if not values.any():
                    del told[a, b]
                    withdrawn += 1
        assert told == pytest.approx(scan(addresses), abs=1e-3)
    assert withdrawn


def test_more_pairs_than_fit_in_a_block_are_each_told_once():
    clicks = decoded([click(f"v{n}", minute=minute, ip=address(n // 60)) for n in range(2400) for minute in (0, 60)])
    said = MatchStage(ip_model(cap=60), Settings()).step(ProfileStage(Settings()).step([clicks]))
    pairs = [pair for out in said if isinstance(out, Scores) for pair in zip(out.first, out.second, strict=True)]
    assert len(pairs) == len(set(pairs)) == 40 * 60 * 59 // 2
