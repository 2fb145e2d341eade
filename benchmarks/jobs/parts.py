"""What each part of a model adds: its F1 with parts taken away, one after another, at the same threshold."""

from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks.bench import Bench
from benchmarks.replaying import replayed
from benchmarks.table import Row
from stitch_core.model.model import Model
from streams.models.files import read_model, save_model


def run(bench: Bench) -> Iterator[Row]:
    for name in bench.models.values():
        for part, model in _stripped(read_model(name)):
            save_model(model, path := bench.scratch() / "model.json")
            yield Row(f"F1 {part}", replayed(bench, bench.medium, str(path), "all").score.f1)


def _stripped(model: Model) -> Iterator[tuple[str, Model]]:
    yield "of the whole model", model
    model = replace(model, rules=replace(model.rules, transitivity=0))
    yield "without transitivity", model
    on_score = tuple(rule for rule in model.rules.evidence if rule.body[0].predicate == "Score")
    model = replace(model, rules=replace(model.rules, evidence=on_score))
    yield "and without the rules on similarities", model
    model = replace(model, layers=tuple(layer for layer in model.layers if layer.cut.threshold == 1))
    yield "and without pooling", model
    model = replace(model, layers=())
    yield "and without rank and margin", model
    yield "and with only addresses and points as keys", replace(model, caps={"ip": 60, "point": 30}, reach=1)
