from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.clicks.hashes import text_hash
from stitch_core.decode import memo
from stitch_core.decode.text_column import TextColumn


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(memo, "MOST_TEXTS", 16)
    monkeypatch.setattr(memo, "MOST_BYTES", 200)


def hashing():
    return memo.Memo(lambda text: (text_hash(text),), whole="Q")


def is_right(hashes, texts):
    return hashes.column(TextColumn.of(texts))["whole"].tolist() == [text_hash(text or "") for text in texts]


def test_each_distinct_text_is_read_once():
    read = []
    sizes = memo.Memo(lambda text: read.append(text) or (len(text),), size="B")
    for _ in range(2):
        assert sizes.column(TextColumn.of(["a", None, "bé", "a", ""]))["size"].tolist() == [1, 0, 2, 1, 0]
    assert read == ["a", "", "bé"]


def test_a_memo_stays_bounded_and_right(small):
    hashes = hashing()
    assert is_right(hashes, [str(number % 300) * (number % 7) for number in range(1000)])
    assert is_right(hashes, ["longer than the whole memo" * 10, "a", None, "x" * 201])
    assert len(hashes) <= 16


def test_texts_that_differ_in_one_byte_stay_apart():
    texts = ["a" * at + "b" + "a" * after for at in range(20) for after in range(20)]
    assert is_right(hashing(), texts * 2)


def test_threads_may_share_a_memo(small):
    hashes = hashing()
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda first: is_right(hashes, list(map(str, range(first, first + 500)))), range(20)))


def test_an_error_leaves_no_text_without_its_result():
    numbers = memo.Memo(lambda text: (int(text),), number="B")
    with pytest.raises(ValueError, match="oops"):
        numbers.column(TextColumn.of(["7", "oops"]))
    assert numbers.column(TextColumn.of(["8", "7"]))["number"].tolist() == [8, 7]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text() | st.sampled_from(["x" * 32, "x" * 256, "x" * 70_000]), max_size=20))
def test_a_column_gives_back_its_values(values):
    column = TextColumn.of(values)
    assert column.tolist() == [column[row] for row in range(len(column))] == values
    assert TextColumn.of([*values, 1]) is None
