import os
import subprocess
import sys
from pathlib import Path

import pytest

from streams.cli.threads import VARIABLES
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


def test_the_command_loads_nothing_heavy_before_it_runs():
    script = "import sys, streams.cli.main; print(*{'aiokafka', 'numba', 'numpy', 'polars'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


COUNT_THREADS = """
import sys
from streams.cli.main import main
main(sys.argv[1:])
import polars, sklearn.ensemble, threadpoolctl
from stitch_core.base.parallel import CORES
pools = threadpoolctl.threadpool_info()
assert {pool["user_api"] for pool in pools} == {"blas", "openmp"}
print({CORES, polars.thread_pool_size(), *(pool["num_threads"] for pool in pools)})
"""


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--threads", "1"], {"OMP_NUM_THREADS": "8"}), ([], {"NUMBA_NUM_THREADS": "1"})]
)
def test_one_setting_holds_the_threads_of_every_library(tmp_path, flags, variables):
    """The libraries read their limits once, so this needs a process of its own."""
    command = [sys.executable, "-c", COUNT_THREADS, "train", tmp_path / "absent.jsonl", "--out", tmp_path / "model"]
    others = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    done = subprocess.run([*command, *flags], env=others | variables, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "{1}"
