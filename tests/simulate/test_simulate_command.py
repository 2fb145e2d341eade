"""`stitch simulate`, as a user runs it."""

import gzip

import polars as pl
import pytest

from stitch_core.simulate import SITES, random_site, simulate
from streams.cli.commands.simulate import write
from streams.cli.main import COMMANDS, main


def test_the_files_hold_the_traffic_and_no_time_of_writing(tmp_path):
    out = tmp_path / "new" / "folder"
    assert (
        main(["simulate", "--out", str(out), "--site", "random", "--people", "50", "--days", "3", "--seed", "4"]) == 0
    )
    traffic = simulate(random_site(4), 50, 3, 4)
    packed = (out / "clicks.jsonl.gz").read_bytes()
    assert gzip.decompress(packed) == traffic.lines()
    assert packed[4:8] == bytes(4)  # the header's time
    header, *rows = (out / "truth.csv").read_text().splitlines()
    assert header == "visitor_id,person_id,logged_in"
    assert rows == [",".join(map(str, row)) for row in traffic.truth.rows()]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--site", "shoe"], "one of shop, news"),
        (["--people", "0"], "people is 0. Set it to 1 or more"),
        (["--people", "9" * 400], "or less, or lower --days"),
        (["--days", "-2"], "days is -2"),
        (["--days", "99999"], "3650 or less"),
        (["--site", "random", "--seed", "-1"], "seed is -1"),
    ],
)
def test_a_bad_argument_exits_2_with_its_fix_and_writes_nothing(tmp_path, capsys, flags, advice):
    assert main(["simulate", "--out", str(tmp_path / "out"), *flags]) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_run_of_several_chunks_is_written_without_holding_every_field_of_every_click(tmp_path, monkeypatch):
    traffic = simulate(SITES["shop"], 100, 3, 0)
    monkeypatch.setattr("stitch_core.simulate.traffic.CLICKS_A_CHUNK", 100)
    write(traffic, tmp_path)
    assert "clicks" not in vars(traffic)
    written = pl.read_ndjson(gzip.decompress((tmp_path / "clicks.jsonl.gz").read_bytes()), schema=traffic.clicks.schema)
    assert len(written) > 300
    assert written.equals(traffic.clicks)


def test_the_help_names_every_site():
    text = COMMANDS["simulate"].arguments["--site"]["help"]
    assert set(SITES) <= set(text.replace(",", "").split())
