"""Reads declared settings from flags, `STITCH_*` variables and a TOML file, in that order of precedence.

A `declaration` is a dataclass whose fields were made by `stitch_core.settings.setting`.
"""

import argparse
import os
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from stitch_core.errors import StitchError


class _AppendWithComma(argparse.Action):
    """Lets a flag that takes a comma-separated list be repeated. Each use adds to the list."""

    def __call__(self, _: argparse.ArgumentParser, flags: argparse.Namespace, value: Any, __: Any = None) -> None:
        earlier = getattr(flags, self.dest)
        setattr(flags, self.dest, f"{earlier},{value}" if earlier else value)


def add_flags(parser: argparse.ArgumentParser, declaration: type) -> None:
    for declared in fields(declaration):
        if "help" not in declared.metadata:  # a secret
            continue
        name, default, text = (declared.metadata[key] for key in ("name", "default", "help"))
        text += f" Default: {default}." if default else ""
        # A setting that is off by default is a plain switch on the command line.
        form: dict[str, Any] = {"action": "store_const", "const": "yes"} if default == "no" else {"metavar": "VALUE"}
        if isinstance(declared.default, tuple):
            form["action"] = _AppendWithComma
        parser.add_argument(f"--{name}", dest=name, help=text.replace("%", "%%"), **form)


def read_file(path: str | None, declarations: Iterable[type]) -> dict[str, str]:
    """Return the file's settings by name, each as the text that its flag would take.

    One file serves every command, so a key is refused only if none of `declarations` has it.
    """
    if not path:
        return {}
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise StitchError(f"{path} is not a TOML file in UTF-8: {error}") from None
    values = {key.replace("_", "-"): _as_flag(value) for key, value in table.items()}
    known = {declared.metadata["name"] for declaration in declarations for declared in fields(declaration)}
    if unknown := sorted(values.keys() - known):
        raise StitchError(f"{path} sets {unknown[0]!r}, which is no setting. The settings: {', '.join(sorted(known))}.")
    return values


def _as_flag(value: Any) -> str:
    if isinstance(value, dict):
        lists = {key: item if isinstance(item, list) else [item] for key, item in value.items()}
        return ",".join(f"{key}={item}" for key, items in lists.items() for item in items)
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def load(declaration: type, flags: argparse.Namespace, file: dict[str, str]) -> Any:
    """Build an instance of `declaration` from what the user has set, with defaults for the rest."""
    texts = given(declaration, flags, file)
    named = ((declared, texts.get(declared.metadata["name"])) for declared in fields(declaration))
    return declaration(
        **{declared.name: declared.metadata["parse"](text) for declared, text in named if text is not None}
    )


def given(declaration: type, flags: argparse.Namespace, file: dict[str, str]) -> dict[str, str]:
    """Return the text of each setting that the user has set, by name. An error names where a bad value came from."""
    texts = {}
    for declared in fields(declaration):
        name = declared.metadata["name"]
        variable = "STITCH_" + name.upper().replace("-", "_")
        sources = {
            f"--{name}": getattr(flags, name, None),
            variable: os.environ.get(variable),
            f"{name} in the settings file": file.get(name),
        }
        for source, text in sources.items():
            if text is not None:
                try:
                    declared.metadata["parse"](text)
                except ValueError as error:
                    raise StitchError(f"{source} is {text!r}, but must be {error}.") from None
                texts[name] = text
                break
    return texts
