import numpy as np
import pytest

from stitch_core.base.arrays import Ragged, bounds_of, distinct
from stitch_core.errors import StitchError
from stitch_core.state.table import Table
from streams.formats import wire
from streams.storage import segments
from streams.storage.segments import Segments, key_of


def new_tables():
    return {"seen": Table([("day", "u2")]), "people": Table([("n", "i8")], item=np.uint64, text=True)}


def restore(log, live):
    tables = new_tables()
    restored = Segments(tables)
    restored.load(live, [log[key_of(number)] for number in live])
    return tables, restored


def content(tables):
    return {name: wire.pack(table.export(np.sort(table.keys[table.slots()]))) for name, table in tables.items()}


def churn(tables, random):
    for table in tables.values():
        gone = table.find(distinct(random.integers(0, 3000, 20)))
        table.remove(gone[gone >= 0])
    seen, people = tables.values()
    seen.claim(random.integers(0, 3000, 100))
    slots, _ = people.claim(distinct(random.integers(0, 3000, 60)))
    sizes = random.integers(0, 20, len(slots))
    people.items.set(slots, Ragged(bounds_of(sizes), random.integers(0, 99, sizes.sum()).astype(np.uint64)))
    people.rows["n"][slots] += 1
    people.texts[slots] = "name"
    people.touch(slots)


def test_the_log_rebuilds_the_tables_at_any_time_and_stays_a_few_times_their_size(monkeypatch):
    monkeypatch.setattr(segments, "SMALL_BYTES", 1000)
    random, log, largest = np.random.default_rng(0), {}, 0
    tables, writer = restore(log, range(0))
    for commit in range(1000):
        churn(tables, random)
        log = {key: value for key, value in (log | writer.take_changes()).items() if value is not None}
        largest = max(largest, sum(map(len, log.values())))
        if commit % 37 == 0:
            again, next_writer = restore(log, writer.live)
            assert content(again) == content(tables)
            if commit % 3 == 0:
                tables, writer = again, next_writer
    assert len(log) == len(writer.live) < 250
    assert largest < 7 * sum(map(len, content(tables).values()))


def test_a_commit_that_changes_nothing_logs_nothing():
    assert restore({}, range(0))[1].take_changes() == {}


def test_a_table_with_another_layout_is_refused():
    tables, writer = restore({}, range(0))
    tables["seen"].claim(np.array([1]))
    stored = writer.take_changes().values()
    with pytest.raises(StitchError, match="layout"):
        Segments({"seen": Table([("hour", "u2")])}).load(writer.live, stored)


def test_an_erasure_leaves_the_log_when_it_is_due_though_nothing_changes_and_the_task_restarts(monkeypatch):
    monkeypatch.setattr(segments, "URGENT_BYTES", 20_000)
    tables, writer = restore({}, range(0))
    people = tables["people"]
    slots, _ = people.claim(np.arange(2000))
    people.texts[slots] = [f"name-{number}." for number in range(2000)]
    log = writer.take_changes()
    people.remove(slots[7:8])
    writer.note_erasure(due_s=1000)
    monkeypatch.setattr(segments.time, "time", lambda: 999)
    log |= writer.take_changes()
    again, writer = restore(log, writer.live)
    assert not writer.is_overdue
    monkeypatch.setattr(segments.time, "time", lambda: 1000)
    while writer.is_overdue:
        assert b"name-7." in b"".join(log.values())
        log = {key: value for key, value in (log | writer.take_changes()).items() if value is not None}
    assert b"name-7." not in b"".join(log.values())
    assert content(restore(log, writer.live)[0]) == content(again) == content(tables)
