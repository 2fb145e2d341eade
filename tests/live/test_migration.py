"""What release 0.1.0 stored opens today. released/make_stages.py says what is in it."""

import json
import zlib
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from msgspec import msgpack

from stitch_core.base.arrays import Ragged
from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import Adopt, Sharding
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.profile import ProfileStage
from stitch_core.replay.pipeline import step_fully
from stitch_core.settings import Settings
from stitch_core.state.table import Patch, Table
from streams.cli.main import main
from streams.formats import migration, wire
from tests.support.feed import groups_of, table_of
from tests.support.released import load_released, released_view
from tests.support.stages import for_match, plain

RELEASED = msgpack.decode(zlib.decompress((Path(__file__).parent / "released/stages.msgpack.z").read_bytes()))
BUILD = {
    "profile": lambda: ProfileStage(Settings()),
    "match": lambda: MatchStage(LOGINS_ONLY, Settings()),
    "graph": lambda: GraphStage(LOGINS_ONLY, Settings(), "new"),
}


def load(name, tables):
    load_released(name, RELEASED["changelogs"][name], tables)


def restored(name):
    stage = BUILD[name]()
    load(name, stage.tables)
    stage.restore()
    return stage


def waiting(name):
    return wire.unpack_messages(RELEASED["waiting"][name])


def wider(layout):
    """With a new field in front, so that every other one moves."""
    return np.dtype([("added", "i2"), *((name, layout[name]) for name in layout.names)], align=True)


def assert_widened(new, old):
    assert plain(new[list(old.dtype.names)]) == plain(old)
    assert not new["added"].any()


def test_the_stages_go_on_from_the_released_state_and_messages():
    profile, match, graph = map(restored, BUILD)
    upgrade = Adopt(match.tables["model"].texts[0], Sharding(1))  # as the first worker of this release sends it
    profiled = for_match(step_fully(profile, [*waiting("profile"), upgrade]))
    (feed,) = graph.step(waiting("graph") + match.step([*waiting("match"), upgrade, *profiled]))
    assert {event.epoch for event in feed.events} == {"released"}
    assert sorted(sorted(group) for group in groups_of(table_of(graph.rows()))) == [
        ["ann-laptop", "ann-phone", "ann-tablet"],
        ["bob-laptop", "bob-phone"],
        ["cafe-1", "cafe-2"],
        ["cy-laptop", "cy-phone"],
        ["home-1", "home-2", "home-3"],
        ["office-1", "office-2"],
    ]


def test_a_replica_answers_from_the_released_changelog():
    view = released_view(RELEASED["changelogs"]["graph"])
    assert [member["visitor_id"] for member in view.user("ann")["members"]] == ["ann-laptop", "ann-phone"]


def test_a_released_replay_answers(tmp_path, capsys):
    """Once the graph's rows gain a field, whatever reads graph.bin must pass it through `current_patches`."""
    (tmp_path / "graph.bin").write_bytes(RELEASED["graph.bin"])
    assert main(["lookup", "--visitor", "ann-phone", "--replay", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["user_id"] == "ann"


@pytest.mark.parametrize("name", BUILD)
def test_released_tables_load_into_rows_and_items_with_more_fields(name):
    today, later = BUILD[name]().tables, {}
    for key, table in today.items():
        item = table.items.heap.dtype
        later[key] = Table(wider(table.rows.dtype), item=wider(item) if item.names else item, text=True)
    load(name, today)
    load(name, later)
    assert any(map(len, today.values()))
    for key, table in today.items():
        old, new = (it.export(table.keys[table.slots()]) for it in (table, later[key]))
        assert_widened(new.rows, old.rows)
        if table.items.heap.dtype.names:
            assert_widened(new.items.items, old.items.items)


@pytest.mark.parametrize("name", BUILD)
def test_every_structured_array_of_a_released_message_can_gain_fields(name, monkeypatch):
    today = waiting(name)
    later = {kind: {key: wider(it) for key, it in own.items()} for kind, own in migration.MESSAGE_LAYOUTS.items()}
    monkeypatch.setattr(migration, "MESSAGE_LAYOUTS", later)
    arrays = [
        [it.items if isinstance(it, Ragged) else it for it in (getattr(new, field.name), getattr(old, field.name))]
        for new, old in zip(waiting(name), today, strict=True)
        for field in fields(old)
    ]
    structured = [(new, old) for new, old in arrays if isinstance(old, np.ndarray) and old.dtype.names]
    assert structured
    for new, old in structured:
        assert_widened(new, old)


@pytest.mark.parametrize(
    "layout",
    [[("day", "u2")], [("day", "u4"), ("pair", "f4", 2)], [("day", "u2"), ("pair", "f4", 3)], "u2"],
    ids=["a field less", "another type", "another shape", "no fields"],
)
def test_any_other_change_of_layout_is_refused(layout):
    keys = np.arange(1, dtype=np.uint64)
    patch = Patch(keys, np.zeros(1, [("day", "u2"), ("pair", "f4", 2)]), None, None, keys[:0])
    with pytest.raises(StitchError, match="table 'seen' has a layout that this release does not know"):
        migration.current_patches({"seen": patch}, {"seen": Table(layout)})
