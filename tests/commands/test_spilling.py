"""A command gives the same result whether its state fits in memory or is moved to a temporary RocksDB."""

import tempfile
from pathlib import Path

import pytest

from stitch_core.replay import spilling
from streams.results import writer
from streams.storage import temporary

LOG = "site/clicks.jsonl.gz"


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (("replay", "--step", "12h", "--window", "3d", "--retention", "4d"), "."),
        (("train",), "model.json"),
        (("backtest", "--model", "default", "--folds", 2, "--truth", "site/truth.csv"), "."),
    ],
    ids=["replay", "train", "backtest"],
)
def test_the_same_bytes_in_memory_and_on_disk(stitch, monkeypatch, tmp_path, command, file):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    opened, database = [], temporary.Database
    monkeypatch.setattr(temporary, "Database", lambda *given: opened.append(given) or database(*given))

    def result(folder):
        outcome = stitch(*command, LOG, "--out", Path(folder, file))
        assert outcome.code == 0, outcome.err
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    stitch("simulate", "--out", "site", "--people", 900, "--days", 7)
    in_memory = result("memory")
    assert not opened
    monkeypatch.setattr(spilling, "BUDGET_BYTES", 0)
    monkeypatch.setattr(writer, "_VISITS_A_WRITE", 500)
    assert result("disk") == in_memory
    assert opened
    assert not list(scratch.iterdir())
