"""The default model's precision, as a consumer lives through a simulated site's first days."""

import polars as pl

from stitch_core.decode import decode
from stitch_core.evaluate.accuracy import accuracy
from stitch_core.replay.pipeline import Pipeline
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from stitch_core.window.clock import census
from streams.models.files import load_model
from tests.support.clicks import TODAY
from tests.support.site import MemoryLog


def test_about_nine_in_ten_inferred_pairs_are_right_at_the_end_of_each_day():
    traffic = simulate(SITES["shop"], people=6000, days=5, seed=11)
    log, pipeline = (
        MemoryLog(decode(traffic.lines().splitlines()).clicks),
        Pipeline(load_model("default"), Settings(), TODAY),
    )
    days = []
    for day in log.days:
        for clicks in log.batches(day):
            pipeline.add([census(clicks, TODAY), clicks])
        pipeline.solve()
        days.append(accuracy(pl.DataFrame(pipeline.graph.rows(), infer_schema_length=None), traffic.truth))
    told = [found.precision for found in days if found.claimed >= 200]
    assert len(told) >= 2
    assert min(told) >= 0.88
