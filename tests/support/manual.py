"""The examples in docs/rules.md."""

import re
from pathlib import Path

_PAGE = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", _PAGE, re.DOTALL)


def write_sim_log(folder):
    """The manual's function and its rules. Gives the value of the setting that names the function."""
    (folder / "browsing.py").write_text(examples("python")[0])
    (folder / "browsing.rules").write_text(examples("rules")[1])
    return f"SimLog={folder / 'browsing.py'}:sim_log"
