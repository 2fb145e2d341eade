"""`stitch train --rules`, `rules`, `features` and `experiments`."""

from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from stitch_core.simulate import SITES, simulate
from streams.models.files import read_model
from tests.support.clicks import click, write_log
from tests.support.manual import write_sim_log


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "clicks.jsonl"
    path.write_bytes(b"".join(simulate(SITES["shop"], 1500, 14, seed=1).chunks()))
    return path


def inferred(stitch, log, *flags):
    assert stitch("replay", log, "--model", "model.json", "--out", "result", "--step", "all", *flags).code == 0
    return (pl.read_csv("result/identities.csv", infer_schema=False)["basis"] == "inferred").sum()


def test_a_printed_preset_trains_a_model_without_trees(stitch, log):
    Path("my.rules").write_text(stitch("rules", "ip+geo-all-ua").out)
    trained = stitch("train", log, "--rules", "my.rules", "--maximize", "f1", "--out", "model.json")
    model = read_model("model.json")
    assert (model.forest, model.rules.geo) == (None, "all")
    assert stitch("rules", "model.json").out in trained.out
    assert inferred(stitch, log) > 100


def test_a_users_function_joins_the_usual_rules_and_the_model_needs_it(stitch, log):
    named = ("--predicates", write_sim_log(Path()))
    Path("my.rules").write_text(stitch("rules", "default").out + "SimLog(A, B) -> SameUser(A, B) ^2")
    train = ("train", log, "--rules", "my.rules", "--maximize", "f1", "--fast", "--out", "model.json")
    assert "--predicates SimLog=" in stitch(*train).err
    assert stitch(*train, *named).code == 0
    assert read_model("model.json").forest
    assert "browsing" not in Path("model.json").read_text().partition('"rules"')[2]
    assert inferred(stitch, log, *named) > 100
    for command in (("replay", log, "--out", "other"), ("worker",)):
        refused = stitch(*command, "--model", "model.json")
        assert (refused.code, "add --predicates SimLog=" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--rules", "nothing"), "one of the presets: ip, ua"),
        (("--rules", "bad.rules"), "bad.rules, line 2: "),
        (("--rules", "bad.rules", "--predicates", "Mine"), "Write NAME=FILE.py:FUNCTION"),
        (("--rules", "bad.rules", "--predicates", "SimIP=math:cos"), "is taken"),
        (("--rules", "bad.rules", "--predicates", "Mine=gone.py:f"), "failed to load"),
        (("--rules", "bad.rules", "--predicates", "Mine=math:pi"), "has no function pi"),
    ],
)
def test_bad_rules_are_refused_before_the_log_is_read(stitch, flags, cause):
    Path("bad.rules").write_text("\nSimIP -> SameUser")
    outcome = stitch("train", "unread.jsonl", "--out", "model.json", *flags)
    assert (outcome.code, cause in outcome.err) == (2, True)


def test_features_prints_a_table_and_draws_a_plot(stitch, log):
    lines = [line.split("|")[1:-1] for line in stitch("features", log).out.splitlines() if line.startswith("|")]
    uniqueness = {cells[0].strip(): float(cells[3]) for cells in lines[2:]}
    assert uniqueness["cookie"] > uniqueness["IP"] > uniqueness["agent"]
    assert set(uniqueness) < set(ElementTree.parse("features.svg").getroot().itertext())


def test_experiments_writes_every_table_and_the_figure(stitch, log):
    outcome = stitch("experiments", log)
    page = Path("experiments/experiments.md").read_text(encoding="utf-8")
    assert page in outcome.out
    rows = [line for line in page.splitlines() if line.startswith("|") and "(0." in line]
    assert len(rows) == 6 + 5 * 4 + 6 * 2
    assert "with transitivity" in ElementTree.parse("experiments/links-given.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("command", "logins", "cause"),
    [("features", [None], "no logins"), ("features", ["ann"], "no account"), ("experiments", ["ann"] * 2, "take 40")],
)
def test_too_few_logins_are_explained_and_nothing_is_written(stitch, command, logins, cause):
    log = write_log(Path("few.jsonl"), [click(f"v{number}", user_id=login) for number, login in enumerate(logins)])
    outcome = stitch(command, log)
    assert (outcome.code, cause in outcome.err, list(Path().iterdir())) == (2, True, [log])
