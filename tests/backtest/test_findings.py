import polars as pl
import pytest

from stitch_core.truth import accuracy
from streams.cli import main


def test_estimates_from_hidden_logins_are_near_the_truth(shop):
    tested, compared = shop.findings["results"][:2]
    for result in (tested, compared):
        for measure in ("precision", "recall"):
            share = result["estimates"][measure]
            assert share["low"] <= result["truth"][measure] <= share["high"] < share["low"] + 0.25
    assert shop.findings["precision"] == tested["estimates"]["precision"]["value"]
    assert shop.findings["f1"] == pytest.approx(tested["truth"]["f1"], abs=0.05)


def test_a_trained_model_beats_the_baselines(shop):
    f1 = {result["name"]: result["estimates"]["f1"] for result in shop.findings["results"]}
    assert f1["Trained on this log"] > max(f1["Shared IP"], f1["The paper's rules"])
    assert min(f1["Shared IP"], f1["The paper's rules"]) > f1["Logins only"] == 0


def test_a_higher_threshold_trades_recall_for_precision(shop):
    curve = shop.findings["results"][0]["curve"]
    recalls = [point["recall"]["value"] for point in curve]
    assert recalls == sorted(recalls, reverse=True)
    assert curve[-1]["precision"]["value"] > curve[0]["precision"]["value"] + 0.2


def test_a_given_model_gets_the_counts_and_the_true_score_of_its_replay(shop, tmp_path):
    compared = shop.findings["results"][1]
    assert main(["replay", str(shop.folder / "clicks.jsonl"), "--out", str(tmp_path), "--model", compared["name"]]) == 0
    rows, truth = (pl.read_csv(p, infer_schema=False) for p in (tmp_path / "identities.csv", shop.folder / "truth.csv"))
    assert compared["outcome"]["identities"] == rows["identity_id"].n_unique()
    assert compared["outcome"]["given_accounts"] == rows["inferred_user_id"].count()
    assert compared["truth"]["f1"] == pytest.approx(accuracy(rows, truth).f1, abs=1e-4)


def test_examples_are_right_or_wrong_as_they_say(shop):
    owner = dict(pl.read_csv(shop.folder / "truth.csv", columns=["visitor_id", "person_id"]).rows())
    examples = shop.findings["examples"]
    same = [len({owner[side["visitor_id"]] for side in example["sides"]}) == 1 for example in examples]
    assert same == [example["right"] for example in examples] == [True] * 3 + [False] * 3
