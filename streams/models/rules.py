"""Rule files, and the Python functions that the settings name as predicates."""

import pkgutil
import re
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stitch_core.errors import StitchError
from stitch_core.model.model import Model
from stitch_core.model.presets import PRESETS
from stitch_core.model.rule_text import NAME, RESERVED, format_rules, parse_rules
from stitch_core.model.rules import Rules, with_functions


def load_rules(name: str, predicates: Sequence[str]) -> Rules:
    if name in PRESETS:
        return PRESETS[name]
    if not Path(name).is_file():
        raise StitchError(f"there is no rule file {name!r}. Name a file, or one of the presets: {', '.join(PRESETS)}.")
    try:
        text = Path(name).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StitchError(f"{name} is not text in UTF-8 ({error}). Save it as UTF-8.") from None
    functions = load_functions(predicates)
    return with_functions(parse_rules(text, name, functions), functions)


def rules_of(model: Model) -> str:
    """Return a model's rules as the text of a rule file."""
    learned = f"# Learned with these: k = {model.closeness_a_km} a km, and the threshold {model.cut.threshold}.\n"
    return format_rules(model.rules) + learned


def load_functions(predicates: Sequence[str]) -> dict[str, Callable[..., Any]]:
    """Run the files and modules that `--predicates` names, and return the functions by predicate name."""
    functions: dict[str, Callable[..., Any]] = {}
    for entry in predicates:
        if not (found := re.fullmatch(rf"({NAME})\s*=\s*(.+):(\w+)", entry)):
            raise StitchError(f"--predicates has {entry!r}. Write NAME=FILE.py:FUNCTION or NAME=MODULE:FUNCTION.")
        name, source, function = found.groups()
        if name in RESERVED or name in functions:
            raise StitchError(f"--predicates names {name}, which is taken. Choose another name.")
        functions[name] = _function(source, function)
    return functions


def _function(source: str, name: str) -> Callable[..., Any]:
    try:
        members = runpy.run_path(source) if source.endswith(".py") else vars(pkgutil.resolve_name(source))
    except Exception as error:
        raise StitchError(f"--predicates names {source}, which failed to load: {error}. Fix it or its name.") from None
    if not callable(function := members.get(name)):
        raise StitchError(f"--predicates names {source}:{name}, but {source} has no function {name}.")
    return function  # type: ignore[no-any-return]
