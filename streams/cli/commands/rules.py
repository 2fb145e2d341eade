"""`stitch rules`: print the rules of a model or a preset."""

from stitch_core.model.presets import PRESETS
from stitch_core.model.rule_text import format_rules
from streams.models.files import read_model
from streams.models.rules import rules_of


def run(source: str) -> None:
    print(format_rules(PRESETS[source]) if source in PRESETS else rules_of(read_model(source)), end="")
