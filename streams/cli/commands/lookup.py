"""`stitch lookup`: show a visitor's row, or the members of an identity."""

from pathlib import Path

from stitch_core.errors import StitchError
from streams.api.client import ask, show
from streams.api.options import HttpOptions


def run(options: HttpOptions, replay: Path | None, **asked: str | None) -> None:
    given = [(question, [text]) for question, text in asked.items() if text is not None]
    if len(given) != 1:
        raise StitchError("give one of --visitor ID, --user ID and --identity ID.")
    show(ask(options, replay, *given[0]))
