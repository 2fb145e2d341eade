import random

import numpy as np
import pytest

from stitch_core.clicks.keyed_hashes import with_keyed_hashes
from tests.support.clicks import HOME, address, click, decoded
from tests.support.models import ip_model
from tests.support.operated import Operated


def test_sealing_hides_every_hash_that_an_address_went_into_and_keeps_absence():
    plain = decoded([click("a", ip=HOME), click("b", ip=HOME), click("c")])
    one, other = (with_keyed_hashes(plain, key).rows for key in (b"one", b"other"))
    for column in ("ip", "network", "fingerprint"):
        assert len({plain.rows[column][0], one[column][0], other[column][0]}) == 3
    assert one["ip"][0] == one["ip"][1]
    assert one["ip"][2] == one["network"][2] == 0
    elsewhere = decoded([click("a", ip=address(1))]).rows
    differing = {name for name in one.dtype.names if not np.array_equal(elsewhere[name][0], plain.rows[name][0])}
    assert differing == {"ip", "network", "fingerprint"}


@pytest.mark.parametrize("seed", range(3))
def test_no_result_depends_on_the_key_or_the_order_though_days_are_full_of_addresses(seed):
    rng = random.Random(seed)
    records = [
        click(f"v{visitor}", day, rng.randrange(1440), ip=address(visitor // 2 * 20 + rng.randrange(30)))
        for visitor in range(12)
        for day in range(2)
        for _ in range(rng.choice([5, 22, 60]))
    ]
    results = []
    for key in (b"one", b"other", b"third"):
        site = Operated(ip_model(threshold=0.1), key=key)
        rng.shuffle(records)
        for start in range(0, len(records), 100):
            site.send(*records[start : start + 100])
        pairs = site.matches[0].stage.tables["sent"]
        results.append((site.groups, sorted(str(row) for row in pairs.rows[pairs.slots()])))
    assert results[0][0]
    assert results[0] == results[1] == results[2]
