"""A table with a disk behaves as a dict, whenever its rows leave memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stitch_core.state.disk_table import LAST_KEY, DiskTable
from stitch_core.state.pager import Pager
from tests.core.test_state import KEYS, keys_of, ragged, seeded, unpacked
from tests.support.disks import MemoryDisk, everything

keys = st.sampled_from(KEYS)
actions = st.one_of(
    st.tuples(st.just("write"), st.dictionaries(keys, st.lists(st.integers(0, 9), max_size=4), max_size=30)),
    st.tuples(st.just("remove"), st.sets(keys, max_size=20)),
    st.tuples(st.just("scan"), st.tuples(st.just(0) | keys, st.just(LAST_KEY) | keys, st.integers(0, 6))),
    st.tuples(st.just("release"), st.none()),
)


def paged(budget_bytes, **tables):
    return Pager(tables, lambda _, table: MemoryDisk(table), budget_bytes)


def add(table, values):
    table.fetch(keys_of(values))
    return table.claim(keys_of(values))[0]


@pytest.mark.parametrize("budget_bytes", [0, 4000, 10**9])
@seeded
@given(st.lists(actions, max_size=25))
def test_it_holds_what_was_last_written(budget_bytes, steps):
    table, expected = DiskTable([("size", "i8")], item=np.int64, text=True), {}
    paged(budget_bytes, table=table)
    for action, what in steps:
        if action == "write":
            slots = add(table, what)
            assert table.rows["size"][slots].tolist() == [len(expected.get(key, [])) for key in what]
            table.rows["size"][slots], table.texts[slots] = list(map(len, what.values())), list(map(str, what.values()))
            table.items.set(slots, ragged(list(what.values())))
            table.touch(slots)
            expected |= what
        elif action == "remove":
            table.fetch(keys_of(what))
            table.remove(table.present(keys_of(what)))
            expected = {key: own for key, own in expected.items() if key not in what}
        elif action == "scan":
            found = table.scan(*what)
            assert found.tolist() == sorted(key for key in expected if what[0] <= key <= what[1])[: what[2]]
            assert unpacked(table.items.get(table.find(found))) == [expected[key] for key in found.tolist()]
        else:
            table.release()
    stored = everything(table)
    assert dict(zip(stored.keys.tolist(), stored.texts, strict=True)) == {k: str(own) for k, own in expected.items()}


@pytest.mark.parametrize("use", [DiskTable.find, DiskTable.claim, DiskTable.has])
def test_a_key_that_was_not_fetched_is_refused(use):
    table = DiskTable([])
    paged(0, table=table)
    add(table, [1])
    table.release()
    with pytest.raises(LookupError, match="before it was fetched"):
        use(table, keys_of([1]))


def test_rows_stay_in_memory_until_they_pass_the_budget_and_then_give_it_all_back():
    small, large = DiskTable([("value", "i8")]), DiskTable([("value", "i8")], item=np.int64)
    pager, empty_bytes = paged(100_000, small=small, large=large), large.memory_bytes
    add(small, range(100))
    add(large, range(100))
    pager.trim()
    assert (len(small), len(large), large.disk) == (100, 100, None)
    add(large, range(10_000))
    pager.trim()
    assert (len(small), small.disk, large.memory_bytes) == (100, None, empty_bytes)
    assert len(large.scan(0, LAST_KEY, 20_000)) == 10_000


def test_a_queue_is_read_from_the_disk_only_once_however_often_it_is_scanned_from_its_start(monkeypatch):
    table, read = DiskTable([]), []
    paged(0, table=table)
    add(table, range(10))
    table.release()
    scan = table.disk.scan
    monkeypatch.setattr(table.disk, "scan", lambda first, *rest: read.append(first) or scan(first, *rest))
    for _ in range(9):
        table.remove(table.find(table.scan(0, LAST_KEY, 4)))
    assert (read, everything(table).keys.tolist()) == ([0, 4, 8, 0], [])  # the last read is that of `everything`


def test_a_cache_that_is_emptied_again_and_again_shrinks_to_its_least():
    table, sizes = DiskTable([("size", "i8")]), []
    Pager({"table": table}, lambda _, table: MemoryDisk(table), 400_000, least_bytes=100_000)
    for start in range(0, 100_000, 200):
        add(table, range(start, start + 200))
        table.release()
        sizes.append(table.memory_bytes)
    assert max(sizes) > 200_000 and 50_000 < max(sizes[-30:]) <= 100_000
    assert len(table.scan(0, LAST_KEY, 10**6)) == 100_000
