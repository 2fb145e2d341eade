import os
from typing import NamedTuple

import pytest

from streams.cli.main import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def stitch(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, since a new one would load the compiled code again."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("STITCH_")]:
        monkeypatch.delenv(name)

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stopped:
            code = stopped.code
        return Outcome(code, *capsys.readouterr())

    return run
