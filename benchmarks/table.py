"""Figures as a Markdown table."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.meter import Cost

HEADER = "| Figure | Ours | Peer | Ours / peer | Target |\n|---|--:|--:|--:|---|"


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    peer: float | None = None
    at_most: float | None = None  # the target: for the ratio, or without a peer for the figure

    @property
    def figure(self) -> float:
        return self.ours / self.peer if self.peer else self.ours

    def __str__(self) -> str:
        ratio, met = self.figure if self.peer else None, self.at_most is not None and self.figure <= self.at_most
        target = "" if self.at_most is None else f"≤ {_number(self.at_most)}: {'met' if met else '**missed**'}"
        return f"| {self.name} | {_number(self.ours)} | {_number(self.peer)} | {_number(ratio)} | {target} |"


def medians(runs: list[list[Row]]) -> Iterator[Row]:
    """Each row from the run in which its figure is the middle one."""
    for rows in zip(*runs, strict=True):
        yield sorted(rows, key=lambda row: row.figure)[len(rows) // 2]


def whole_cost(name: str, cost: Cost, most_cpu_s: float | None = None, most_mb: float | None = None) -> Iterator[Row]:
    yield Row(f"{name}: CPU, s", cost.cpu_s, at_most=most_cpu_s)
    yield Row(f"{name}: wall time, s", cost.wall_s)
    yield Row(f"{name}: peak memory, MB", cost.peak_mb, at_most=most_mb)


def check_equal(what: str, ours: object, other: object) -> None:
    if ours != other:
        raise SystemExit(f"{what} should be equal, but are {ours} and {other}.")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
