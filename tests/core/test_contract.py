"""What every stage promises to whoever runs it."""

import ast
from pathlib import Path

import numpy as np
import pytest

import stitch_core
from stitch_core.messages import Scores, WindowMoved
from tests.support.clicks import decoded
from tests.support.feed import groups_of
from tests.support.models import ip_model
from tests.support.stages import Restarting, Running, Stages, contents, plain
from tests.support.streams import SHORT_SETTINGS, random_steps

MODEL = ip_model(transitivity=2.0)


class Watched(Running):
    def step(self, messages):
        before = plain(messages)
        outputs = super().step(messages)
        assert plain(messages) == before
        return outputs


class Idling(Running):
    def step(self, messages):
        assert super().step([]) == []
        return super().step(messages)


def hosts(stages):
    return [*stages.profiles, *stages.matches, stages.graph]


def statements(said):
    """What match and the graph said. Slots decide the order of profiles, and that order means nothing."""
    _, matched, published = said
    scores = [message for message in matched if isinstance(message, Scores | WindowMoved)]
    return plain(scores), plain(published)


@pytest.mark.parametrize("host", [Watched, Idling])
@pytest.mark.parametrize("seed", range(2))
def test_the_same_input_gives_the_same_output_and_is_left_unchanged(seed, host):
    one, other = Stages(MODEL, SHORT_SETTINGS), Stages(MODEL, SHORT_SETTINGS, host=host)
    for records in random_steps(seed):
        assert plain(other.send(decoded(records))) == plain(one.send(decoded(records)))


def test_a_batch_of_no_clicks_says_nothing():
    stages, clicks = Stages(MODEL, SHORT_SETTINGS), decoded(next(random_steps(0)))
    nothing = clicks.take(np.zeros(0, np.int64))
    assert stages.send(nothing) == ([], [], [])
    stages.send(clicks)
    assert stages.send(nothing) == ([], [], [])


@pytest.mark.parametrize("seed", range(6))
def test_a_stage_rebuilt_from_its_journal_after_every_step_goes_on_as_before(seed):
    steady, restarted = Stages(MODEL, SHORT_SETTINGS), Stages(MODEL, SHORT_SETTINGS, host=Restarting)
    for records in random_steps(seed):
        assert statements(restarted.send(decoded(records))) == statements(steady.send(decoded(records)))
        for one, other in zip(hosts(steady), hosts(restarted), strict=True):
            assert contents(other.stage) == contents(one.stage)


@pytest.mark.parametrize(("profiles", "matches"), [(1, 2), (1, 3), (3, 1), (4, 2)])
@pytest.mark.parametrize("seed", range(8))
def test_partitions_give_the_groups_of_one(seed, profiles, matches):
    one, many = Stages(MODEL, SHORT_SETTINGS), Stages(MODEL, SHORT_SETTINGS, profiles, matches)
    for records in random_steps(seed):
        one.send(decoded(records))
        many.send(decoded(records))
        assert groups_of(many.rows) == groups_of(one.rows)


def test_the_core_imports_nothing_from_streams():
    imported = set()
    for path in Path(stitch_core.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert "numpy" in imported
    assert not imported & {"streams", "faust", "aiokafka"}
