import json
import sys
from functools import partial
from pathlib import Path

import pytest

from stitch_core.learn.scemnet import fitting, network_training
from streams.models.files import load_model
from tests.support import results
from tests.support.browsing import browsing_days
from tests.support.clicks import address, write_log

CLICKS = [record for day in browsing_days(0, 2, people=200) for record in day if "url" in record]


def person(record):
    return int(record["visitor_id"][1:]) // 2


def logged_in(records):
    return [record | {"user_id": f"account-{person(record)}" if person(record) % 4 else None} for record in records]


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(fitting, "Schedule", partial(fitting.Schedule, halves_steps=5, rounds=1))


@pytest.mark.parametrize(("least_gain", "verdict"), [(-1, "It keeps the network"), (1, "It drops the network")])
def test_train_says_what_became_of_the_network(stitch, monkeypatch, least_gain, verdict):
    monkeypatch.setattr(network_training, "_LEAST_GAIN", least_gain)
    write_log(Path("clicks.jsonl"), logged_in(CLICKS))
    trained = stitch("train", "clicks.jsonl", "--out", "model.json", "--embeddings", "--maximize", "f1")
    assert verdict in trained.out
    assert (load_model("model.json").network is not None) == ("keeps" in verdict)
    assert stitch("replay", "clicks.jsonl", "--model", "model.json", "--out", "result").code == 0
    results.checked_table(Path("result"))
    assert ",inferred," in Path("result/identities.csv").read_text()


def test_a_site_without_urls_gets_no_network(stitch):
    records = [record | {"url": None, "ip": address(person(record) // 2)} for record in logged_in(CLICKS)]
    write_log(Path("clicks.jsonl"), records)
    assert "It has no network" in stitch("train", "clicks.jsonl", "--out", "m", "--embeddings", "--maximize", "f1").out


@pytest.mark.parametrize("command", [("train", "--embeddings", "--out", "model.json"), ("scemnet",)])
def test_without_the_extra_it_says_how_to_get_it(stitch, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "jax", None)
    outcome = stitch(*command, write_log(Path("clicks.jsonl"), CLICKS))
    assert outcome.code == 2
    assert "pip install 'visitor-stitch[embeddings]'" in outcome.err


def write_cup(folder):
    """Made-up clicks, laid out as the CIKM Cup's files are."""
    urls, facts = {}, {}
    for at, record in enumerate(CLICKS):
        fid = urls.setdefault(record["url"].removeprefix("https://").replace(".", ""), len(urls) + 1)
        time = record["timestamp"] * (1000 if at % 9 else 1_000_000)
        facts.setdefault(record["visitor_id"], []).append({"fid": fid, "ts": time})
    pairs = [(f"v{at}", f"v{at + 1}") for at in range(0, 400, 2) if {f"v{at}", f"v{at + 1}"} <= facts.keys()]
    folder.mkdir()
    (folder / "urls.csv").write_text("".join(f"{fid},{url}\n" for url, fid in urls.items()))
    (folder / "train.csv").write_text("".join(f"{a},{b}\n" for a, b in pairs))
    (folder / "facts.json").write_text("".join(json.dumps({"facts": f, "uid": uid}) + "\n" for uid, f in facts.items()))
    return folder


def test_the_table_has_the_papers_rows_on_the_cups_files(stitch):
    outcome = stitch("scemnet", write_cup(Path("cup")), "--accounts", 80)
    assert "of which 0 were rejected" in outcome.out
    assert "80 accounts, with 80 true pairs" in outcome.out
    rows = {cells[0]: cells[1:] for line in outcome.out.splitlines() if (cells := line.strip("| ").split(" | "))}
    for name in ("Baseline", "Baseline + SCEmNet", "JSCEmNet", "Baseline + SCEmNet + XGB", "JSCEmNet with XGB"):
        assert float(rows[name][2]) > 0.3


@pytest.mark.parametrize(("name", "text"), [("facts.json", "[]"), ("urls.csv", "1,a"), ("train.csv", "a,b,c")])
def test_a_damaged_file_of_the_cup_is_an_input_error(stitch, name, text):
    (write_cup(Path("cup")) / name).write_text(text)
    outcome = stitch("scemnet", "cup")
    assert outcome.code == 2
    assert name in outcome.err


def test_a_log_without_logins_is_an_input_error(stitch):
    outcome = stitch("scemnet", write_log(Path("clicks.jsonl"), [record | {"user_id": None} for record in CLICKS]))
    assert (outcome.code, "too few logins" in outcome.err) == (2, True)
