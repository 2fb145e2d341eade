"""Tables in a real RocksDB, without Kafka."""

import random
import time
from contextlib import closing

import numpy as np
import pytest

from stitch_core.base.arrays import Ragged, bounds_of, distinct
from stitch_core.errors import StitchError
from stitch_core.state.disk_table import LAST_KEY, DiskTable, release_all
from stitch_core.state.table import Table
from streams.formats.fragments import FRAGMENT_BYTES
from streams.storage import database as databases
from streams.storage import stored_tables
from streams.storage.checkpoint import Checkpoint
from streams.storage.database import Database
from streams.storage.record_buffer import RecordBuffer
from streams.storage.store import Mark, Store
from streams.storage.stored_tables import StoredTables
from tests.support.disks import everything, on_disk
from tests.support.stages import plain

ITEM = np.dtype([("day", "u2"), ("weight", "f8")], align=True)
TEXTS = np.array([None, "", "name", "näme\0"], object)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path, "Delete it.", "")) as opened:
        yield opened


def opened(database, **tables):
    return StoredTables(RecordBuffer(database), tables)


def commit(database, stored):
    database.write(changes := stored.take_changes())
    return changes


def new_tables(kind):
    return {
        "set": kind([]),
        "seen": kind([("n", "i8")]),
        "seen_more": kind([("n", "u1"), ("pair", "f4", 2)], text=True),
        "people": kind(np.dtype([("n", "u2"), ("time", "i8")], align=True), item=ITEM, text=True),
    }


def churn(tables, dice):
    """Returns what some scans found."""
    found = []
    for table in tables.values():
        gone, written = (distinct(dice.integers(-150, 150, size).astype(np.uint64)) for size in (40, 60))
        if isinstance(table, DiskTable):
            found.append(table.scan(dice.integers(200), LAST_KEY, dice.integers(1, 99)).tolist())
            table.fetch(np.append(gone, written))
        table.remove(table.present(gone))
        slots, _ = table.claim(written)
        if table.rows.dtype.names:
            table.rows["n"][slots] += 1
        if table.has_text:
            table.texts[slots] = dice.choice(TEXTS, len(slots))
        if table.has_items:
            sizes = dice.integers(0, 5, len(slots))
            table.items.set(slots, Ragged(bounds_of(sizes), dice.integers(0, 99, sizes.sum()).astype(ITEM)))
        table.touch(slots)
    release_all(tables)
    return found


@pytest.mark.parametrize(("kind", "cache_bytes"), [(Table, 0), (DiskTable, 0), (DiskTable, 10**6)])
def test_stored_tables_agree_with_tables_in_memory_across_restarts(database, monkeypatch, kind, cache_bytes):
    monkeypatch.setattr(stored_tables, "CACHE_BYTES", cache_bytes)
    expected, tables = new_tables(kind), new_tables(kind)
    stored = opened(database, **tables)
    for step in range(30):
        for part in range(3):
            one, other = (np.random.default_rng([step, part]) for _ in range(2))
            assert churn(tables, one) == churn(expected, other)
        commit(database, stored)
        if step % 7 == 0:
            stored = opened(database, **(tables := new_tables(kind)))
        assert [plain(everything(it)) for it in tables.values()] == [plain(everything(it)) for it in expected.values()]


def test_rows_that_left_memory_in_a_step_reach_the_database_only_with_its_commit(database, monkeypatch):
    monkeypatch.setattr(stored_tables, "CACHE_BYTES", 0)
    tables = new_tables(DiskTable)
    opened(database, **tables)
    churn(tables, np.random.default_rng(0))
    assert (sum(map(len, tables.values())), database.scan(b"", b"\xff", 1)) == (0, ([], []))


def test_a_commit_holds_one_record_for_each_key_that_changed_and_none_for_those_that_were_read(database):
    stored = opened(database, seen=(table := DiskTable([("n", "i8")])))
    table.fetch(np.arange(10))
    table.claim(np.arange(10))
    commit(database, stored)
    stored = opened(database, seen=(table := DiskTable([("n", "i8")])))
    slots = table.find(table.scan(0, LAST_KEY, 10))
    assert commit(database, stored) == {}
    table.remove(slots[:1])
    table.touch(slots[[1, 1]])
    assert commit(database, stored) == {b"t/seen/" + bytes(8): None, b"t/seen/" + bytes(7) + b"\1": bytes(9)}


def test_a_value_of_any_size_is_stored_in_records_that_kafka_takes_and_leaves_no_parts_behind(database):
    before = None
    for size in (2_500_000, 900_000, 10, 2_500_000, None):
        stored = opened(database, model=(table := Table([], text=True)))
        assert table.texts[table.slots()].tolist() == ([before] if before else [])
        slot, _ = table.claim(np.array([1]))
        table.texts[slot] = before = random.Random(size).randbytes((size or 0) // 2).hex()
        (table.touch if size else table.remove)(slot)
        assert max(len(value or b"") for value in commit(database, stored).values()) <= FRAGMENT_BYTES
        assert sum(map(len, database.scan(b"p", b"u", 99)[1])) == pytest.approx(size or 0, abs=20)


def test_a_table_can_gain_fields_texts_and_lists_and_then_holds_records_of_both_layouts(database):
    def later():
        return DiskTable([("added", "u1"), ("n", "i8")], item=ITEM, text=True)

    stored = opened(database, seen=(table := Table([("n", "i8")])))
    slots, _ = table.claim(np.arange(3))
    table.rows["n"][slots] = [5, 6, 7]
    commit(database, stored)
    stored = opened(database, seen=(table := later()))
    slot = table.find(table.scan(1, 1, 1))
    table.rows["added"][slot], table.texts[slot] = 1, "new"
    table.touch(slot)
    assert len(commit(database, stored)) == 2
    opened(database, seen=(table := later()))
    assert (everything(table).rows.tolist(), everything(table).texts.tolist()) == (
        [(0, 5), (1, 6), (0, 7)],
        [None, "new", None],
    )
    for older in ({"seen": Table([("n", "i8")])}, {}):
        with pytest.raises(StitchError, match="'seen' has a layout that this release does not know"):
            opened(database, **older)


def test_a_new_table_is_stored_with_what_it_starts_with(database):
    commit(database, opened(database, old=Table([])))
    added = Table([("n", "i8")])
    added.claim(np.array([7]))
    commit(database, opened(database, old=Table([]), added=added))
    opened(database, old=Table([]), added=(again := Table([("n", "i8")])))
    assert everything(again).keys.tolist() == [7]


def test_a_damaged_file_is_an_error_and_not_the_end_of_a_scan(tmp_path):
    with closing(Database(tmp_path, "", "")) as database:
        database.write({b"k%05d" % number: random.Random(number).randbytes(100) for number in range(5000)})
    (path,) = tmp_path.glob("*.sst")
    with path.open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(100))
    with closing(Database(tmp_path, "Delete it.", "")) as database, pytest.raises(StitchError, match="Delete it"):
        list(database.pages(b"k"))


def test_all_databases_share_one_budget_of_memory_also_when_they_are_opened_again(tmp_path):
    for name in ("first", "first", "second"):
        with closing(Database(tmp_path / name, "", "")) as database:
            assert database._db.property_int_value("rocksdb.block-cache-capacity") == databases.MEMORY_BYTES


@pytest.mark.parametrize("restarts", [False, True])
def test_what_was_erased_leaves_the_files_though_nothing_more_is_committed(tmp_path, restarts):
    secret, noise = "Vb8nT2yHc5Lw0sJd", random.Random(0).randbytes(100)
    store = Store(tmp_path, None)
    store.write_committed({secret.encode(): noise, b"b": secret.encode(), b"c": noise}, Mark(Checkpoint("x"), 0))
    store.database.rewrite_files()
    if not restarts:
        store.keep_scrubbed(0.2)
    assert on_disk(tmp_path, secret)
    store.write_committed({secret.encode(): None, b"b": b"other"}, mark := Mark(Checkpoint("x", erasures=1), 1))
    if restarts:
        store.close()
        store = Store(tmp_path, None)
        store.mark = mark
        store.keep_scrubbed(3600)
    with closing(store):
        deadline_s = time.monotonic() + 30
        while on_disk(tmp_path, secret):
            assert time.monotonic() < deadline_s, on_disk(tmp_path, secret)
        assert store.database.get([b"b", b"c"]) == [b"other", noise]
