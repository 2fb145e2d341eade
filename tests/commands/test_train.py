from pathlib import Path

import polars as pl

from stitch_core.evaluate.accuracy import accuracy
from tests.support import results
from tests.support.clicks import click, write_log
from tests.support.models import ip_model


def f1_of(stitch, model):
    assert stitch("replay", "site/clicks.jsonl.gz", "--out", "result", "--model", model, "--step", "all").code == 0
    results.checked_table(Path("result"))
    return accuracy(*(pl.read_csv(path, infer_schema=False) for path in ("result/identities.csv", "site/truth.csv"))).f1


def test_a_model_learned_from_logins_beats_a_rule_on_addresses(stitch):
    stitch("simulate", "--out", "site", "--people", 2000, "--days", 10)
    trained = stitch("train", "site/clicks.jsonl.gz", "--out", "models/shop.json", "--maximize", "f1")
    assert (trained.code, list(Path("models").iterdir())) == (0, [Path("models/shop.json")])
    Path("rule.json").write_bytes(ip_model(cap=8).encode())
    assert f1_of(stitch, "models/shop.json") > f1_of(stitch, "rule.json") > 0


def test_a_failed_training_leaves_the_old_model(stitch):
    Path("model.json").write_text("old")
    write_log(Path("clicks.jsonl"), [click("a", user_id="account-1")])
    outcome = stitch("train", "clicks.jsonl", "--out", "model.json")
    assert (outcome.code, Path("model.json").read_text()) == (2, "old")
    assert "too few logins" in outcome.err
