"""PSL's own runtime, on one thread, with a model's rules."""

import json
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from benchmarks.meter import Cost, command
from stitch_core.base.types import Array
from stitch_core.model.rules import Literal, Rule, Rules, ground

REASONER = "SGDInference"  # ADMM is slower, and dual BCD is no faster and stops further from the optimum
# Each pair is stored once, lower node first, so a triangle needs a rule for each of its sides.
_TRIANGLE = "Pair(A, B) & Pair(B, C) & Pair(A, C)"
_SIDES = ("Same(A, B)", "Same(B, C)", "Same(A, C)")


@dataclass(frozen=True)
class Inferred:
    cost: Cost  # of the whole process
    solving_s: float  # the wall time of grounding and reasoning
    objective: float  # as PSL reports it
    truth: Array


def infer(first: Array, second: Array, predicates: Array, rules: Rules, folder: Path) -> Inferred:
    """`first` is less than `second`. Triangles need all three pairs, and no node has an account."""
    pairs = pl.DataFrame({"first": first, "second": second})
    tables = {"Same": pairs, "Pair": pairs}
    for name in {part.predicate for rule in rules.evidence for part in rule.body}:
        values = ground(replace(rules, evidence=(Rule(1, (Literal(name),)),)), predicates).knees[:, 0]
        tables[name] = pairs.with_columns(value=values).filter(pl.col("value") > 0)
    declared = {}
    for name, table in tables.items():
        table.write_csv(path := folder / f"{name}.tsv", separator="\t", include_header=False)
        declared[f"{name}/2"] = {"targets" if name == "Same" else "observations": [str(path)]}
    options = {
        "runtime.inference.method": REASONER,
        "runtime.inference.output.results.dir": str(folder / "out"),
        "runtime.db.intids": True,
        "runtime.log.level": "INFO",
        "inference.normalize": False,
        "parallel.numthreads": 1,
        "random.seed": 0,
    }
    config = folder / "config.json"
    config.write_text(json.dumps({"rules": _rule_lines(rules), "predicates": declared, "options": options}))
    cost, log = command("java", "-XX:+UseSerialGC", "-cp", _jar(), "org.linqs.psl.runtime.Runtime", config)

    solved = pl.read_csv(
        folder / "out" / "SAME.txt", separator="\t", has_header=False, new_columns=[*pairs.columns, "x"]
    )
    truth = pairs.join(solved, on=pairs.columns, how="left", maintain_order="left")["x"].to_numpy()
    begun_ms, ended_ms = (_logged(log, rf"^(\d+) .*{words}") for words in ("Grounding out", "Inference complete"))
    return Inferred(cost, (ended_ms - begun_ms) / 1000, _logged(log, r"Final Objective: ([\d.E-]+)"), np.array(truth))


def _rule_lines(rules: Rules) -> list[str]:
    lines = [f"{rules.prior}: !Same(A, B) ^2"]
    for rule in rules.evidence:
        body = " & ".join(f"{'!' * part.negated}{part.predicate}(A, B)" for part in rule.body)
        lines.append(f"{rule.weight}: Pair(A, B) & {body} -> {'!' * rule.denies}Same(A, B){' ^2' * rule.squared}")
    for head in _SIDES:
        body = " & ".join(side for side in _SIDES if side != head)
        lines.append(f"{rules.transitivity}: {_TRIANGLE} & {body} -> {head}{' ^2' * rules.transitivity_squared}")
    return lines


def _jar() -> Path:
    package = find_spec("pslpython")
    assert package and package.origin
    return Path(package.origin).with_name("psl-runtime.jar")


def _logged(log: str, pattern: str) -> float:
    return float(re.findall(pattern, log, re.MULTILINE)[0])
