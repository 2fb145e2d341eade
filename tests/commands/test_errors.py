"""A usage or input error exits 2 with its cause, and leaves no result."""

import json
from pathlib import Path

import pytest

from tests.support.clicks import click, write_log
from tests.support.models import ip_model

REPLAY = ("replay", "clicks.jsonl", "--out", "result")


@pytest.fixture
def refusal(stitch):
    write_log(Path("clicks.jsonl"), [click("a")])

    def run(*arguments):
        outcome = stitch(*arguments)
        assert outcome.code == 2
        assert "Traceback" not in outcome.err
        assert not Path("result").exists()
        return outcome.err

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "COMMAND"),
        (REPLAY[:2], "--out"),
        (("replay", "absent.jsonl", "--out", "result", "--model", "logins-only"), "absent.jsonl"),
        ((*REPLAY, "--window", "30"), "--window is '30', but must be a number of days"),
        ((*REPLAY, "--step", "0h"), "--step is '0h'"),
        ((*REPLAY, "--retention", "7d"), "Set --retention to at least the window"),
        ((*REPLAY, "--model", "absent.json"), "there is no model 'absent.json'"),
        ((*REPLAY, "--config", "absent.toml"), "absent.toml"),
        (("train", "clicks.jsonl", "--out", "."), "is a folder"),
        (("train", "clicks.jsonl", "--out", "./clicks.jsonl"), "is a log and would be lost"),
        (("train", "clicks.jsonl", "--out", "result", "--min-precision", "90"), "between 0 and 1"),
        (("train", "clicks.jsonl", "--out", "result"), "too few logins"),
    ],
)
def test_wrong_arguments_are_explained(refusal, arguments, cause):
    assert cause in refusal(*arguments)


@pytest.mark.parametrize("command", ["replay", "train", "backtest", "features", "experiments"])
@pytest.mark.parametrize("out", ["clicks.jsonl/out.svg", "clicks.jsonl/deeper/out.svg"])
def test_a_file_in_the_way_of_the_result_is_explained(refusal, command, out):
    assert "a file is in its way. Name another place" in refusal(command, "clicks.jsonl", "--out", out)


def test_a_file_is_no_folder_and_a_folder_no_picture(refusal):
    assert "a file is in its way" in refusal("simulate", "--people", "50", "--out", "clicks.jsonl")
    Path("plot.svg").mkdir()
    assert "names no picture" in refusal("features", "clicks.jsonl", "--out", "plot.svg")


@pytest.mark.parametrize(("records", "cause"), [([], "the input is empty"), ([{"visitor_id": "a"}], "no timestamp")])
def test_a_log_without_one_usable_record_is_refused(refusal, records, cause):
    write_log(Path("clicks.jsonl"), records)
    assert cause in refusal(*REPLAY)


def test_a_wrong_variable_is_named(refusal, monkeypatch):
    monkeypatch.setenv("STITCH_ASSUME_CONSENT", "perhaps")
    assert "STITCH_ASSUME_CONSENT is 'perhaps', but must be yes or no" in refusal(*REPLAY)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"window = ", "is not a TOML file"),
        (b"\xff\xfe", "is not a TOML file"),
        (b'windw = "3d"', "'windw', which is no setting"),
        (b"window = 3", "window in the settings file is '3'"),
    ],
)
def test_a_wrong_settings_file_is_explained(refusal, content, cause):
    Path("stitch.toml").write_bytes(content)
    assert cause in refusal(*REPLAY, "--config", "stitch.toml")


@pytest.mark.parametrize("content", [b"", b"\x80\x04\x95", b"[]", ip_model().encode()[:-9]])
def test_a_file_that_is_no_model_is_refused(refusal, content):
    Path("model.json").write_bytes(content)
    assert "model.json is not a model" in refusal(*REPLAY, "--model", "model.json")


def rules(predicate="SimIP", weight=1.0, **others):
    return {"rules": {"evidence": [{"weight": weight, "body": [{"predicate": predicate}]}], "prior": 1.0, **others}}


@pytest.mark.parametrize(
    "damage",
    [
        {"format": 999},
        {"caps": {"shoe": 3}},
        {"cut": {"threshold": 0}},
        {"cut": {"threshold": 0.5, "unscored_weight": -1}},
        {"calibration": [[], []]},
        {"calibration": [[0, 1], [1]]},
        rules(predicate="SimShoe"),
        rules(weight=-1.0),
        rules(prior=0),
        rules(transitivity=-1),
        rules(unscored_prior=-1),
        rules(partners=-1),
    ],
    ids=str,
)
def test_a_model_with_impossible_values_is_refused(refusal, damage):
    Path("model.json").write_text(json.dumps(json.loads(ip_model().encode()) | damage))
    assert "model.json" in refusal(*REPLAY, "--model", "model.json")
