"""`stitch rules`: print the rules of a model or a preset."""

from stitch_core.presets import PRESETS
from stitch_core.rule_text import format_rules
from streams.models import read_model
from streams.rules import rules_of


def run(source: str) -> None:
    print(format_rules(PRESETS[source]) if source in PRESETS else rules_of(read_model(source)), end="")
