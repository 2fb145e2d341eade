"""A model that reads trails, with a network that was never trained: even so, like trails get like embeddings."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from stitch_core.browsing.network import BANDS, SHAPES, SIZE, Embedder, Network, projections
from stitch_core.browsing.reader import Browsing
from stitch_core.browsing.trail import views_of
from stitch_core.model.model import Cut, Model
from stitch_core.model.rules import Literal, Rule, Rules
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.clicks import click, decoded, passers


def browsing_days(seed, days=6, people=40):
    """For each day, its records. A person has two visitors, and mostly reads six pages of their own among 300."""
    rng = np.random.default_rng(seed)
    favourites = rng.integers(300, size=(people, 6))
    for day in range(days):
        records = passers(day)
        for visitor in rng.choice(2 * people, people, replace=False).tolist():
            start, login = int(rng.integers(1400)), f"account-{visitor // 2}" if visitor % 6 == 0 else None
            for step, page in enumerate([*rng.choice(favourites[visitor // 2], 5), *rng.integers(300, size=2)]):
                url = f"https://site{page % 7}.example/s{page % 40}/t{page % 150}/p{page}"
                records.append(click(f"v{visitor}", day, start + step, url=url, user_id=login))
        yield records


def trails_of(records):
    """Of the visitors that have one, in the order of their hashes."""
    stage = ProfileStage(Settings(), keeps_trails=True)
    stage.step([decoded(records)])
    return stage.trails.of(np.sort(stage.trails.table.keys[stage.trails.table.slots()]))


@cache
def random_network(seed=0):
    rng = np.random.default_rng(seed)
    weights = (rng.integers(-127, 128, shape, np.int8).tobytes() for shape in SHAPES.values())
    network = Network(*weights, biases=[-80_000.0] * SIZE, output=[1.0] * SIZE, joint=(1.0, 2.0, -3.0))
    embeddings = Embedder(network).embed(views_of(trails_of(next(browsing_days(0)))))
    return replace(network, medians=np.median(projections(embeddings, 5 * BANDS), axis=0).tolist())


def browsing_model(seed=0):
    habits = dict.fromkeys(trails_of(next(browsing_days(0))).items["urls"][::5, -1].tolist(), 9)
    rules = Rules((Rule(3.0, (Literal("SimURL"),)), Rule(3.0, (Literal("SimEmbed"),))), prior=1.0)
    return Model(
        caps={"band": 3}, browsing=Browsing(3, habits, random_network(seed)), forest=None, rules=rules, cut=Cut(0.4)
    )
