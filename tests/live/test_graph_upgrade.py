"""A graph of release 0.1.0 is upgraded a few rows a step. released/make_graph.py says what is in it."""

import zlib
from pathlib import Path

import msgspec
import pytest

from stitch_core.clicks.spelling import respell_login
from stitch_core.messages import Event
from stitch_core.model.model import LOGINS_ONLY
from streams.formats import wire
from tests.support.feed import Fold, groups_of
from tests.support.released import released_patches
from tests.support.slow_graph import Slow
from tests.support.stages import Restarting

RELEASED = msgspec.msgpack.decode(zlib.decompress((Path(__file__).parent / "released/graph.msgpack.z").read_bytes()))


@pytest.fixture
def graph():
    fold = Fold(respell_login)
    for event in msgspec.convert(RELEASED["events"], list[Event]):
        fold.take(event)

    def host(make):
        return Restarting(make, released_patches("graph", RELEASED["changelog"], make().tables))

    return Slow(LOGINS_ONLY, {}, host, rows_a_step=16, fold=fold, sources=2)


def test_a_placeholders_logins_move_to_todays_spelling_a_part_at_a_time(graph):
    seen = []
    while graph.owes:
        assert graph.step() == []
        seen.append(graph.host.stage.people.placeholder_logins())
    assert seen.count(["Guest@Example.com", "guest@example.com"]) >= 5
    assert seen[-1] == ["guest@example.com"]
    assert graph.column("accounts", "logins").tolist() == [120]


def test_a_rollout_that_was_half_done_is_finished(graph):
    graph.finish()
    graph.step(*wire.unpack_messages(RELEASED["waiting"]))
    graph.finish()
    assert groups_of(graph.rows()) == {frozenset(f"{name}-{home}" for name in "abc") for home in range(6)}
