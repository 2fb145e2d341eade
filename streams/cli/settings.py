"""Reads declared settings from flags, `STITCH_*` variables and a TOML file, which win in that order."""

import argparse
import os
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from stitch_core.errors import StitchError


class _Joined(argparse.Action):
    """A flag that takes a list can be given again, and adds to it."""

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
            form["action"] = _Joined
        parser.add_argument(f"--{name}", dest=name, help=text.replace("%", "%%"), **form)


def read_file(path: str | None, declarations: Iterable[type]) -> dict[str, str]:
    """The file's settings by name, as the text that a flag would carry. One file serves every command."""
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
    texts = given(declaration, flags, file)
    named = ((declared, texts.get(declared.metadata["name"])) for declared in fields(declaration))
    return declaration(**{it.name: it.metadata["parse"](text) for it, text in named if text is not None})


def given(declaration: type, flags: argparse.Namespace, file: dict[str, str]) -> dict[str, str]:
    """The text of each setting that the user has set, by name. Each is valid by itself."""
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
