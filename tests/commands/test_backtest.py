import json
from pathlib import Path

import pytest

from tests.support.clicks import HOME, address, click, write_log
from tests.support.models import ip_model


@pytest.fixture
def backtest(stitch):
    """Backtests a log in which nobody logs in, with a model that joins a and b."""
    write_log(Path("clicks.jsonl"), [click("a", ip=HOME), click("b", ip=HOME), click("c")])
    Path("rule.json").write_bytes(ip_model().encode())
    return lambda *options: stitch("backtest", "clicks.jsonl", "--out", "out", "--model", "rule.json", *options)


def test_too_few_logins_is_an_error_that_leaves_nothing(backtest):
    outcome = backtest()
    assert (outcome.code, Path("out").exists()) == (2, False)
    assert "It takes 30 accounts" in outcome.err


def test_known_owners_stand_in_for_logins(backtest):
    Path("truth.csv").write_bytes(b"\xef\xbb\xbfperson_id,visitor_id\r\n1,a\r\n1,a\r\n1,b\r\n1,c\r\n,d\r\n")
    outcome = backtest("--truth", "truth.csv")
    findings = json.loads(Path("out/backtest.json").read_bytes())
    assert (findings["precision"], findings["left_out"]) == (None, ["Shared IP", "The paper's rules"])
    assert findings["results"][0]["truth"] == {"precision": 1, "recall": 0.3333, "f1": 0.5, "wrong_account": None}
    assert "100% are right and 33% are found" in outcome.out


def test_those_to_forget_are_left_out(backtest):
    Path("truth.csv").write_text("visitor_id,person_id\na,1\nb,1\nc,1\n")
    Path("ids").write_text('{"visitor_id": "b"}\n')
    assert backtest("--truth", "truth.csv", "--forget", "ids").code == 0
    findings = json.loads(Path("out/backtest.json").read_bytes())
    assert (findings["audience"]["visitors"], findings["audience"]["in_truth"]) == (2, 2)
    assert findings["results"][0]["outcome"]["inferred_pairs"] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "no table of owners"),
        (b"visitor,person\na,1\n", "no table of owners"),
        (b"visitor_id,person_id\n\xff,1\n", "no table of owners"),
        (b"visitor_id,person_id\na,1\na,2\n", "'a' two owners"),
        (b"visitor_id,person_id\nA,1\n", "no visitor in truth.csv is in the log"),
    ],
)
def test_a_bad_truth_file_is_explained(backtest, text, cause):
    Path("truth.csv").write_bytes(text)
    outcome = backtest("--truth", "truth.csv")
    assert outcome.code == 2
    assert cause in outcome.err


def test_a_model_that_infers_nothing_is_not_called_good_and_the_bytes_repeat(stitch):
    clicks = [click(f"{device}-{n}", user_id=f"account-{n}", ip=address(n)) for n in range(40) for device in "ab"]
    write_log(Path("clicks.jsonl"), clicks)
    for out in ("one", "two"):
        outcome = stitch("backtest", "clicks.jsonl", "--out", out, "--model", "logins-only", "--compare", "default")
        assert "nothing to switch on" in outcome.out
    findings = json.loads(Path("one/backtest.json").read_bytes())
    assert (findings["precision"], findings["recall"], findings["f1"]) == (1, 0, 0)
    for name in ("backtest.json", "report.html"):
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()
