"""`stitch explain`: say why two visitors are joined, or are not."""

from pathlib import Path

from streams.api.client import ask, show
from streams.api.options import HttpOptions


def run(options: HttpOptions, visitors: list[str], replay: Path | None) -> None:
    show(ask(options, replay, "explain", visitors))
