import gzip
import json
import random
import tempfile
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.base.units import DAY_US
from stitch_core.decode import MAX_RECORD_BYTES, decode
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.inputs import files, sorting
from streams.inputs.clicks import clicks_by_day
from streams.inputs.lines import split_lines
from streams.inputs.raw import raw_by_day

DAY = 20_514


def click(visitor, day=0, time_us=0):
    return json.dumps({"timestamp": (DAY + day) * DAY_US + time_us, "visitor_id": visitor}).encode()


def write(folder, content, name="clicks"):
    path = folder / name
    path.write_bytes(content)
    return path


def read(*paths, **options):
    """Each batch's day and visitors, and the rejects."""
    rejects = []
    with clicks_by_day(
        paths, InputSettings(), lambda *reject: rejects.append(reject), lambda _: None, **options
    ) as log:
        batches = [(day - DAY, batch) for day in log.days for batch in log.batches(day)]
    return [(day, batch.visitors.of(batch.rows["visitor"]).tolist()) for day, batch in batches], rejects


A, B = click("a"), click("b", time_us=1)


@pytest.mark.parametrize(
    "content",
    [
        A + b"\n" + B,
        b"\xef\xbb\xbf" + A + b"\r\n\r\n \t\r\n" + B + b"\r\n",
        gzip.compress(A + b"\n" + B + b"\n", mtime=0),
        gzip.compress(A[:9], mtime=0) + gzip.compress(A[9:] + b"\n" + B, mtime=0),
    ],
    ids=["no last newline", "saved on Windows", "gzip", "gzip in two members"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    path = write(tmp_path, content)
    assert read(path) == ([(0, ["a", "b"])], [])
    assert list(raw_by_day([path])) == [[A, B]]


@settings(derandomize=True, deadline=None)
@given(st.text("a \r\n").map(str.encode), st.integers(1, 5))
def test_lines_do_not_depend_on_where_blocks_end(content, size):
    blocks = [content[start : start + size] for start in range(0, len(content), size)]
    found = [pair for lines in split_lines(blocks) for pair in zip(lines.numbers, lines.records, strict=True)]
    assert found == [(n, line.removesuffix(b"\r")) for n, line in enumerate(content.split(b"\n"), 1) if line.strip()]


def test_every_record_and_byte_is_accounted_for(tmp_path):
    private = b'{"timestamp": 1772424000, "visitor_id": "kiosk", "ip": "10.0.0.1"}'
    first = write(tmp_path, A + b"\n\noops\n", "first")
    second = write(tmp_path, gzip.compress(b"{}\n" + private), "second")
    rejects, progress = [], []
    paths = [first, write(tmp_path, b"", "empty"), second]
    with clicks_by_day(
        paths, InputSettings(placeholders=("kiosk",)), lambda *reject: rejects.append(reject), progress.append
    ) as log:
        assert (log.read, log.rejected, log.days) == (4, 2, [DAY])
        assert log.survey.ignored == {"ip: not public": 1, "visitor_id: placeholder": 1}
        assert [len(batch) for day in (DAY, DAY + 1, DAY) for batch in log.batches(day)] == [2, 2]
    assert rejects == [(f"{first}:3", "not valid JSON", b"oops"), (f"{second}:1", "no timestamp", b"{}")]
    assert sum(progress) == first.stat().st_size + second.stat().st_size


def test_an_endless_line_is_rejected_in_bounded_memory(tmp_path):
    path = write(tmp_path, gzip.compress(A + b" " * (64 * MAX_RECORD_BYTES) + b"x\n" + B, 1))
    read(write(tmp_path, A, "compiles the decoder"))
    tracemalloc.start()
    batches, rejects = read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert batches == [(0, ["b"])]
    assert [reject[:2] for reject in rejects] == [(f"{path}:1", "record too large")]
    assert peak < 16 * MAX_RECORD_BYTES


@pytest.mark.parametrize("budget_bytes", [1, 5000, 1 << 30])
@pytest.mark.parametrize("instants", [1, 5, 10**6])
def test_batches_are_in_order_whatever_the_files_order(tmp_path, monkeypatch, budget_bytes, instants):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(sorting, "PAGE_CLICKS", 4)
    chance = random.Random(1)
    clicks = [(f"v{chance.randrange(200)}", chance.choice([0, 1, 400]), chance.randrange(instants)) for _ in range(600)]
    clicks.sort(key=lambda one: (*one[1:], decode([click(*one)]).clicks.rows["fingerprint"][0]))
    days = {day: [one[0] for one in clicks if one[1] == day] for day in (0, 1, 400)}
    expected = [(day, ids[start : start + 7]) for day, ids in days.items() for start in range(0, len(ids), 7)]
    for order in (clicks, clicks[::-1], chance.sample(clicks, len(clicks))):
        path = write(tmp_path, b"\n".join(click(*one) for one in order))
        assert read(path, budget_bytes=budget_bytes, batch_clicks=7) == (expected, [])


@pytest.mark.parametrize("budget_bytes", [1, 1 << 30])
def test_raw_records_come_by_day_and_then_as_written(tmp_path, monkeypatch, budget_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", 50)
    path = write(tmp_path, b"\n".join([click("c", day=1), B, b"oops", A]))
    records = [record for batch in raw_by_day([path], budget_bytes=budget_bytes) for record in batch]
    assert records == [b"oops", B, A, click("c", day=1)]


def test_a_spill_that_cannot_be_written_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    path = write(tmp_path, A)
    assert read(path) == ([(0, ["a"])], [])
    with pytest.raises(StitchError, match="set TMPDIR"):
        read(path, budget_bytes=1)


ZIPPED = gzip.compress(b"\n".join([A, B] * 50), mtime=0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ZIPPED[:-1], "cut off"),
        (ZIPPED[:30], "cut off"),
        (ZIPPED[:2], "cut off"),
        (ZIPPED[:-8] + bytes(8), "corrupt gzip"),
        (ZIPPED[:10] + b"\xff" * 40, "corrupt gzip"),
        (b"\n", "empty"),
        (b"time,visitor\n1,a\n", "no column for visitor_id"),
        (A.decode().encode("utf-16"), "UTF-8"),
        (b'{"timestamp": 1772424000, "cookie": "a"}', 'named "visitor_id"'),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named_with_its_cause(tmp_path, content, cause):
    path = tmp_path / "absent" if content is None else write(tmp_path, content)
    for attempt in (lambda: read(path), lambda: next(raw_by_day([path]))):
        with pytest.raises(StitchError) as raised:
            attempt()
        assert str(path) in str(raised.value)
        assert cause in str(raised.value).replace(str(path), "")
