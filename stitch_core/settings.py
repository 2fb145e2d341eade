"""How a setting is declared, and the settings of the stages."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stitch_core.errors import StitchError

Value = TypeVar("Value")
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def setting(name: str, default: str, parse: Callable[[str], Value], help: str) -> Value:
    """Declare `--name`, `STITCH_NAME` and the TOML key at once. `parse` raises ValueError with what it expects."""
    metadata: dict[str, Any] = {"name": name, "default": default, "parse": parse, "help": help}
    return field(default=parse(default), metadata=metadata)


def secret(name: str) -> str:
    """Declare `STITCH_NAME` and the TOML key, but no flag, which any user of the machine could read. Never shown."""
    return field(default="", repr=False, metadata={"name": name, "parse": str})


def duration_s(text: str) -> int:
    match = re.fullmatch(r"(\d{1,7})([smhd])", text.strip())
    if not match or not int(match[1]):
        raise ValueError("a duration above zero, such as 90s, 30m, 12h or 7d")
    return int(match[1]) * _UNIT_S[match[2]]


def whole_days(text: str) -> int:
    match = re.fullmatch(r"(\d{1,4})d", text.strip())
    if not match or not int(match[1]):
        raise ValueError("a number of days from 1d to 9999d")
    return int(match[1])


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text.strip()) or not int(text):
        raise ValueError("a whole number above zero")
    return int(text)


def yes_or_no(text: str) -> bool:
    answers = {"yes": True, "true": True, "no": False, "false": False}
    if text.lower() not in answers:
        raise ValueError("yes or no")
    return answers[text.lower()]


def words(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(",") if word.strip())


@dataclass(frozen=True)
class InputSettings:
    """How records become clicks. Whatever reads records takes these, as part of `Settings` or alone."""

    placeholders: tuple[str, ...] = setting(
        "placeholders", "", words, "The site's own ids that mean nobody, separated by commas."
    )


@dataclass(frozen=True)
class Settings(InputSettings):
    window_days: int = setting("window", "30d", whole_days, "How long a click counts as evidence.")
    retention_days: int = setting("retention", "400d", whole_days, "How long a visitor is kept after its last click.")
    visit_gap_s: int = setting("visit-gap", "30m", duration_s, "A longer silence than this ends a visit.")
    assume_consent: bool = setting("assume-consent", "yes", yes_or_no, "Whether a visitor who never said consents.")
    max_login_visitors: int = setting(
        "max-login-visitors", "100", count, "A login on more visitors than this in one window is no account."
    )
    predicates: tuple[str, ...] = setting(
        "predicates",
        "",
        words,
        "Python functions that rules may use, as NAME=FILE.py:FUNCTION or NAME=MODULE:FUNCTION.",
    )

    def __post_init__(self) -> None:
        if self.retention_days < self.window_days:
            raise StitchError(
                f"retention is {self.retention_days}d and the window {self.window_days}d, so visitors would be erased "
                "while their clicks still count. Set --retention to at least the window."
            )
