"""A model with neighbours, bands and a network keeps the promises of any other."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from stitch_core.errors import StitchError
from stitch_core.messages import Adopt, Scores
from stitch_core.model.model import decode_model
from stitch_core.model.rules import PREDICATES
from stitch_core.settings import Settings
from tests.support.browsing import browsing_days, browsing_model
from tests.support.clicks import decoded, write_log
from tests.support.feed import groups_of
from tests.support.site import MemoryLog, Site
from tests.support.stages import Restarting, Stages, contents

SCORE, EMBEDDED = PREDICATES.index("Score"), PREDICATES.index("SimEmbed")
RECORDS = [record for day in browsing_days(1) for record in day]


@cache
def reference(window_days=30):
    site = Site(browsing_model(), window_days=window_days)
    site.replay(MemoryLog(decoded(RECORDS)), 86_400)
    assert len(site.groups) > 10
    return site


def changed(model, **network):
    return replace(model, browsing=replace(model.browsing, network=replace(model.network, **network)))


def predicates(said):
    return np.vstack([message.predicates for message in said[1] if isinstance(message, Scores)])


@pytest.mark.parametrize("window_days", [30, 2])
@pytest.mark.parametrize(("step_s", "batch_clicks"), [(3600, 1000), (None, 1000), (86_400, 17)])
def test_the_step_and_the_batch_size_do_not_change_the_groups(window_days, step_s, batch_clicks):
    site = Site(browsing_model(), window_days=window_days)
    site.replay(MemoryLog(decoded(RECORDS), batch_clicks), step_s)
    assert site.groups == reference(window_days).groups


def test_partitions_and_the_order_of_arrival_do_not_change_the_groups():
    stages, clicks = Stages(browsing_model(), Settings(), profiles=3, matches=2), decoded(RECORDS)
    for part in np.array_split(np.random.default_rng(0).permutation(len(clicks)), 15):
        stages.send(clicks.take(part))
    assert groups_of(stages.rows) == groups_of(reference().rows)


def test_stages_rebuilt_from_their_journals_go_on_as_before():
    model, settings = browsing_model(), Settings(window_days=2)
    steady, restarted = Stages(model, settings), Stages(model, settings, host=Restarting)
    for at in range(0, len(RECORDS), 100):
        for stages in (steady, restarted):
            stages.send(decoded(RECORDS[at : at + 100]))
        for one, other in zip(*([*each.profiles, *each.matches] for each in (steady, restarted)), strict=True):
            assert contents(other.stage) == contents(one.stage)
    assert restarted.rows == steady.rows


def test_the_network_moves_scores_and_bands_propose_pairs():
    model = browsing_model()
    banded, plain = (
        predicates(Stages(each, Settings()).send(decoded(RECORDS))) for each in (model, changed(model, medians=[]))
    )
    assert len(banded) > len(plain)
    assert (plain[:, EMBEDDED] != plain[:, SCORE]).mean() > 0.9


def test_a_new_network_embeds_every_trail_again():
    stages, new = Stages(browsing_model(), Settings()), browsing_model(seed=1)
    stages.send(decoded(RECORDS))
    rescored = predicates((None, stages.matches[0].step([Adopt(new.encode().decode())]), None))
    assert (rescored[:, EMBEDDED] != rescored[:, SCORE]).any()
    assert np.array_equal(rescored, predicates(Stages(new, Settings()).send(decoded(RECORDS))))


@pytest.mark.parametrize("fault", [{"tokens": b"short"}, {"output": [1.0]}, {"medians": [0.0] * 3}])
def test_a_malformed_network_is_refused(fault):
    with pytest.raises(StitchError, match="its network is malformed"):
        decode_model(changed(browsing_model(), **fault).encode(), "model.json")


def test_a_replay_needs_nothing_of_the_extra(tmp_path):
    (tmp_path / "model.json").write_bytes(browsing_model().encode())
    arguments = ["replay", write_log(tmp_path / "clicks.jsonl", RECORDS), "--model", tmp_path / "model.json"]
    script = (
        "import sys; sys.modules.update(jax=None, optax=None, gensim=None); "
        "from streams.cli.main import main; sys.exit(main())"
    )
    subprocess.run([sys.executable, "-c", script, *arguments, "--out", tmp_path / "out"], check=True)
    assert ",inferred," in (tmp_path / "out" / "identities.csv").read_text()
