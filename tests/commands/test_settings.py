from pathlib import Path

import pytest

from tests.support import results
from tests.support.clicks import click, write_log

REPLAY = ("replay", "clicks.jsonl", "--out", "result", "--model", "logins-only")


@pytest.mark.parametrize(
    ("sources", "visits"), [(0, 4), (1, 3), (2, 2), (3, 1)], ids=["default", "file", "variable", "flag"]
)
def test_a_flag_beats_a_variable_which_beats_the_file(stitch, monkeypatch, sources, visits):
    write_log(Path("clicks.jsonl"), [click("a", minute=minute) for minute in (0, 45, 150, 330)])
    Path("stitch.toml").write_text('visit_gap = "1h"')
    if sources >= 1:
        monkeypatch.setenv("STITCH_CONFIG", "stitch.toml")
    if sources >= 2:
        monkeypatch.setenv("STITCH_VISIT_GAP", "2h")
    assert stitch(*REPLAY, *(["--visit-gap", "3h"] if sources == 3 else [])).code == 0
    assert results.summary(Path("result"))["visits"] == visits


def test_the_file_takes_toml_lists_numbers_and_booleans_and_other_commands_settings(stitch):
    logins = {"a": "front-desk", "b": "account-1", "c": "account-1"}
    write_log(Path("clicks.jsonl"), [click(visitor, user_id=login) for visitor, login in logins.items()])
    settings = [
        'placeholders = ["front-desk"]',
        "max-login-visitors = 1",
        "assume-consent = false",
        "min-precision = 0.8",
    ]
    Path("stitch.toml").write_text("\n".join(settings))
    assert stitch(*REPLAY, "--config", "stitch.toml").code == 0
    summary = results.summary(Path("result"))
    assert (summary["basis"], summary["placeholder_logins"]) == ({"alone": 3}, ["account-1"])


def test_help_gives_each_setting_with_its_default(stitch):
    outcome = stitch("replay", "--help")
    assert outcome.code == 0
    assert "--window VALUE How long a click counts as evidence. Default: 30d." in " ".join(outcome.out.split())
