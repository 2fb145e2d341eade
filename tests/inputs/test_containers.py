import csv
import gzip
import io
import json
import sys
import tarfile
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode import MAX_RECORD_BYTES
from stitch_core.decode.json_stream import JsonStream
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.inputs import files, parquet
from streams.inputs.clicks import clicks_by_day
from streams.inputs.files import zstd
from tests.support.sources import ga4, log_line, posthog, segment

AGENT = 'Mozilla/5.0 (X11; Linux) "quoted", Firefox/143.0'
CLICKS = [
    {
        "timestamp": f"2026-03-{day:02}T04:00:00Z",
        "visitor_id": visitor,
        "user_id": user,
        "user_agent": AGENT,
        "lat": 45.5,
        "lon": -122.25,
    }
    for day, visitor, user in [(2, "007", None), (3, "é", "ann"), (14, "9007199254740993", None)]
]
LINES = "".join(json.dumps(click) + "\n" for click in CLICKS)
HEADER = "timestamp,visitor_id,url\n"


def table(clicks=CLICKS, spell=lambda name, value: value, **dialect):
    text = io.StringIO()
    rows = [[spell(name, value) for name, value in click.items()] for click in clicks]
    csv.writer(text, **dialect).writerows([clicks[0], *rows])
    return text.getvalue()


def dated(form):
    return table(spell=lambda name, value: f"{datetime.fromisoformat(value):{form}}" if name == "timestamp" else value)


def as_parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


class Read:
    def __init__(self, *paths, **options):
        self.rejects = []

        def note(place, reason, _):
            self.rejects.append((int(place.rpartition(":")[2]), reason))

        with clicks_by_day(paths, InputSettings(**options), note, lambda _: None) as log:
            batches = [batch for day in log.days for batch in log.batches(day)]
        self.survey = log.survey
        self.rows = [row for batch in batches for row in batch.rows.tolist()]
        self.visitors = [one for batch in batches for one in batch.visitors.of(batch.rows["visitor"]).tolist()]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="log", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Read(tmp_path / name, **options)

    return write_and_read


CSV = table()
FRAME = pl.DataFrame(CLICKS)
SAME = {
    "zstd in two frames": zstd.compress(LINES[:9].encode()) + zstd.compress(LINES[9:].encode()),
    "an array on a line": "\ufeff" + json.dumps(CLICKS),
    "an indented array": json.dumps(CLICKS, indent=2),
    "an array with a click a line": "[" + ",\n".join(map(json.dumps, CLICKS)) + "]\n",
    "indented objects": "".join(json.dumps(click, indent=1) for click in CLICKS),
    "an array a line": "".join(json.dumps([click]) + "\n" for click in CLICKS),
    "an indented batch": json.dumps({"batch": list(map(segment, CLICKS))}, indent=2),
    "a comma after each line": LINES.replace("\n", ",\n"),
    "objects with nothing between": LINES.replace("\n", ""),
    "an API's answer": json.dumps({"next": None, "results": list(map(posthog, CLICKS))}),
    "csv": CSV,
    "csv with doubled returns": table(quoting=csv.QUOTE_ALL, lineterminator="\r\r\n"),
    "csv joined, each with a mark": "\ufeff" + table(CLICKS[:1]) + "\ufeff" + table(CLICKS[1:]),
    "csv with the times of `date`": dated("%a %b %d %H:%M:%S UTC %Y"),
    "csv with the times of a log": dated("[%d/%b/%Y:%H:%M:%S %z]"),
    "csv with Kibana's times": dated("%b %d, %Y @ %H:%M:%S.000"),
    "csv with a mark and capitals": "\ufeff" + CSV.replace("visitor_id,user_id", "Visitor ID ,USER_ID"),
    "csv with old line ends": table(lineterminator="\r"),
    "csv all quoted": table(quoting=csv.QUOTE_ALL),
    "csv below a title": "sep=,\nClicks, March\n\nExported by;someone\n" + CSV,
    "csv with empty rows": CSV.replace("\r\n", "\r\n,,,,,\r\n  \r\n"),
    "csv with spare separators": CSV.replace("5\r\n", "5,,\r\n"),
    "csv joined": table(CLICKS[:1]) + table(CLICKS[1:]),
    "csv with a cell over lines": table([click | {"note": 'a\n\n"b",\nc'} for click in CLICKS]),
    "csv with decimal commas": table(
        delimiter=";", spell=lambda _, one: f"{one}".replace(".", ",") if type(one) is float else one
    ),
    "csv with German dates": dated("%d.%m.%Y %H:%M"),
    "csv with American dates": dated("%m/%d/%Y %I:%M %p"),
    "csv with British dates": dated("%d/%m/%y %H:%M"),
    "csv with serial days": CSV.replace("2026-03-02T04:00:00Z", "46083.1666667"),
    "tsv gzipped": gzip.compress(table(delimiter="\t").encode()),
    "parquet": as_parquet(
        FRAME.with_columns(pl.col("timestamp").str.to_datetime(time_zone="Asia/Tokyo", time_unit="ns"))
    ),
    "parquet gzipped": gzip.compress(as_parquet(FRAME)),
    "parquet with structs": as_parquet(pl.DataFrame(list(map(segment, CLICKS)))),
    "parquet with JSON in it": as_parquet(
        pl.DataFrame([event | {"properties": json.dumps(event["properties"])} for event in map(posthog, CLICKS)])
    ),
}


@pytest.mark.parametrize("block_bytes", [7, 1 << 20])
@pytest.mark.parametrize("name", SAME)
def test_every_container_gives_the_same_clicks(read, monkeypatch, name, block_bytes):
    expected = read(LINES).rows
    monkeypatch.setattr(parquet, "BATCH_ROWS", 2)
    if "dates" not in name:  # their order is settled by the first block
        monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    found = read(SAME[name])
    assert (found.rows, found.rejects) == (expected, [])


@pytest.mark.parametrize("name", ["tsv gzipped", "parquet"])
def test_standard_input_is_a_file_like_any(read, monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME[name])))
    assert Read(Path("-")).rows == read(LINES).rows


def test_a_folder_stands_for_its_logs(tmp_path):
    contents = {"a/b/one.csv": table(CLICKS[:1]), "two": table(CLICKS[1:]), "_SUCCESS": "x", ".two.crc": "x"}
    for name, content in (contents | {"README.md": "a, b", "result/merges.jsonl": "{}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
    (tmp_path / "a/loop").symlink_to(tmp_path)
    found = Read(tmp_path)
    assert (found.visitors, found.rejects) == ([click["visitor_id"] for click in CLICKS], [])


@pytest.mark.parametrize("block_bytes", [5, 1 << 20])
def test_a_broken_row_costs_only_its_line(read, monkeypatch, block_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    rows = [
        '1,a,"never closed',
        '2,b,"/b"',
        "3,c,/c,shifted",
        '4,d,5" screen',
        "5,e",
        "total,,",
        '6,f,"open',
        "7,g,/",
        "7,(KHTML, like Gecko),",
        "8,c",
    ]
    found = read(HEADER + "\n".join(rows))
    assert found.visitors == ["b", "d", "e", "g"]
    quotes, columns = "unbalanced quotes", "not the header's number of columns"
    assert sorted(found.rejects) == [
        (2, quotes),
        (4, columns),
        (7, "unusable timestamp"),
        (8, quotes),
        (10, columns),
        (11, columns),
    ]


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "1,big," + "x" * 3 * MAX_RECORD_BYTES + "\n2,a,/\n",
        json.dumps([{"pad": "x" * 3 * MAX_RECORD_BYTES}, {"timestamp": 2, "visitor_id": "a"}]),
    ],
    ids=["csv", "array"],
)
def test_a_record_over_the_limit_is_rejected_and_the_rest_goes_on(read, content):
    found = read(content)
    assert (found.visitors, [reason for _, reason in found.rejects]) == (["a"], ["record too large"])


VALUES = st.recursive(st.none() | st.integers() | st.text('a"\\[]{},\n é'), lambda inner: st.lists(inner, max_size=3))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(VALUES | st.dictionaries(st.text('"}\\'), VALUES, max_size=2)),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
)
def test_an_array_is_cut_into_its_items_wherever_blocks_end(items, indent, size):
    content, stream = json.dumps(items, indent=indent).encode(), JsonStream()
    lines = b"".join(stream.lines(content[start : start + size]) for start in range(0, len(content), size))
    assert (list(map(json.loads, lines.splitlines())), stream.is_whole) == (items, True)


def test_ids_stay_exact_or_are_not_used(read):
    def visitors(ids):
        return read(as_parquet(pl.DataFrame({"timestamp": [1, 2], "visitor_id": ids}))).visitors

    assert visitors([2**53 + 1, 42]) == ["9007199254740993", "42"]
    assert visitors([2.0**60, 42.0]) == ["42"]
    assert visitors([b"\xff\x01", b"a"]) == ["ff01", "a"]
    assert read(HEADER + "1,1.23457E+18,\n2,1070.170,\n").visitors == ["1070.170"]


def test_ga4_in_parquet_keeps_its_urls(read):
    assert read(as_parquet(pl.DataFrame([ga4(CLICKS[0] | {"url": "/a"})]))).survey.signals["url"] == 1


def test_ga4_in_the_consoles_csv_keeps_its_urls(read):
    row = ga4(CLICKS[0] | {"url": "/a"})
    row["event_params"] = json.dumps({"event_params": row["event_params"]})
    assert read(table([row])).survey.signals["url"] == 1


def test_a_time_inside_a_parquet_struct_is_read(read):
    frame = pl.DataFrame({"visitor_id": ["a"], "event": [{"at": datetime(2026, 3, 2, 4)}]})
    found = read(as_parquet(frame), field_map=(("timestamp", "event.at"),))
    assert found.rows == read(HEADER + "2026-03-02T04:00:00Z,a,\n").rows


def test_a_byte_that_is_not_utf8_costs_only_its_cell(read):
    found = read("timestamp,visitor_id,user_id\n1,a,renée\n2,b,renèe\n3,c,ann\n".encode("cp1252"))
    assert (found.visitors, found.survey.ignored) == (["a", "b", "c"], {"user_id: unusable": 2})


def test_what_cannot_be_known_is_taken_from_a_setting(read):
    assert read(CSV.encode("utf-16"), encoding="utf-16").rows == read(LINES).rows
    assert read(CSV.encode("cp1252"), encoding="cp1252").rows == read(LINES).rows
    assert read(HEADER + "03/02/2026,a,\n", date_order="mdy").rows == read(HEADER + "2026-03-02,a,\n").rows
    assert read(
        "When;Cookie, first party\n1;a\n", field_map=(("timestamp", "when"), ("visitor_id", "Cookie, first party"))
    ).visitors == ["a"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAME["zstd in two frames"][:-1], "cut off"),
        (SAME["zstd in two frames"][:6] + b"\xff" * 40, "zstd|cut off"),
        (SAME["parquet"][:-9], "cut off"),
        (SAME["an indented array"][:-2], "cut off"),
        (HEADER + "03/02/2026,a,\n", "log:2 has an ambiguous date.*--date-order"),
        (HEADER + "13/02/2026,a,\n02/13/2026,a,\n03/02/2026,a,\n", "log:4 has an ambiguous date"),
        (CSV.encode("utf-16"), "not text in UTF-8.*--encoding"),
        (table(delimiter="\t").encode("utf-16"), "not text in UTF-8.*--encoding"),
        (HEADER + "1,a,/\nvisitor_id,timestamp,url\n2,3,/\n", "log:3 is a second header"),
        (CSV + "timestamp,user_id,visitor_id\r\n1,ann,a\r\n", "log:5 is a second header"),
        (HEADER + "noon,a,/\n", "log:2.*unusable timestamp. It starts 'noon,a,/'"),
        (log_line(CLICKS[0] | {"user_agent": "a; b"}).replace("200 ", ""), "the combined format"),
        (b"PK\x03\x04 and so on", "workbook"),
        ("timestamp,cookie,user_id\n1,a,ann\n", "no column for visitor_id.*'cookie'.*--map"),
        ('{"timestamp": 1, "cookie": "a", "user_id": "ann"}\n{"timestamp": 1, "cookie": "b"}', "--map visitor_id"),
        ('{"when": 1, "cookie": "a"}', "Its fields: 'when', 'cookie'.*--map"),
        ("timestamp,visitor_id,visitor_id\n1,a,b\n", "two columns named 'visitor_id'"),
        (HEADER, "empty"),
    ],
    ids=lambda value: "",
)
def test_a_file_that_cannot_be_read_for_sure_is_refused(read, content, cause):
    with pytest.raises(StitchError, match=cause):
        read(content)


ADOBE_COLUMNS = (
    b"post_visid_high\tpost_visid_low\tpost_cust_hit_time_gmt\texclude_hit\thit_source\t"
    b"customer_perspective\tevar1\tpage_url\n"
)
ADOBE_HITS = b"".join(
    [
        b"18446744073709551615\t1\t1772424000\t0\t1\t0\tren\xe9\t/a\\\tb\\\\\n",
        b"1\t23\t1772424001\t0\t1\t0\ttwo\\\nlines\\\n\t\n",
        b"12\t3\t1772424002\t0\t1\t0\t\t\n" * 2,
        b"4\t4\t1772424003\t6\t1\t0\t\t\n5\t5\t1772424003\t0\t7\t0\t\t\n6\t6\t1772424003\t0\t1\t1\t\t\n7\t7\n",
    ]
)


@pytest.mark.parametrize("packed", [False, True], ids=["headers beside it", "headers in the lookup archive"])
def test_an_adobe_feed_is_read_by_the_columns_that_came_with_it(tmp_path, packed):
    (tmp_path / "01-shop_2026-03-02.tsv.gz").write_bytes(gzip.compress(ADOBE_HITS))
    (tmp_path / "browser.tsv").write_text("1\tLynx\n")
    (headers := tmp_path / "column_headers.tsv").write_bytes(ADOBE_COLUMNS)
    if packed:
        with tarfile.open(tmp_path / "shop_2026-03-02-lookup_data.tar.gz", "w:gz") as archive:
            archive.add(headers, headers.name)
        headers.unlink()
    found = Read(tmp_path)
    assert found.visitors == ["18446744073709551615-1", "1-23", "12-3", "12-3"]
    assert len(set(found.rows)) == 4
    assert found.rejects == [
        (7, "hit excluded by Adobe"),
        (8, "uploaded data, not a click"),
        (9, "app in the background"),
        (10, "not the header's number of columns"),
    ]
    assert Read(tmp_path, field_map=(("visitor_id", "evar1"),)).visitors[:2] == ["rené", "two\nlines\n"]
