import numpy as np

from stitch_core.base import parallel
from stitch_core.decode import decode
from stitch_core.learn.windows import windows_of
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from tests.support.clicks import TODAY
from tests.support.site import MemoryLog


def test_threads_describe_pairs_as_one_does(monkeypatch):
    clicks = decode(simulate(SITES["shop"], people=300, days=7, seed=0).lines().splitlines()).clicks
    window = windows_of(MemoryLog(clicks), Settings(), TODAY)[-1]
    first, second = np.triu_indices(400, 1)
    monkeypatch.setattr(parallel, "CORES", 2)
    np.testing.assert_array_equal(parallel.in_blocks(window.describe, first, second), window.describe(first, second))
