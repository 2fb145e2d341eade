"""The paper's two kinds of figure, as SVG files that need nothing else."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stitch_core.papers.kim.entropy import SignalEntropy
from stitch_core.papers.kim.folds import Measure

MEASURES = ("Precision", "Recall", "F1")


def plot_signals(signals: list[SignalEntropy], path: Path) -> None:
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    for number, (signal, marker) in enumerate(zip(signals, "osD^v", strict=True)):
        if signal.uniqueness is not None and signal.reliability is not None:
            axes.plot(signal.uniqueness, signal.reliability, marker, color=f"C{number}", ms=9, label=signal.name)
    axes.plot(1, 1, "*", color="black", ms=14, label="account (the ideal)")
    axes.set(xlabel="Uniqueness: a value belongs to one account", ylabel="Reliability: an account keeps one value")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    _save(figure, path)


def plot_links_given(links_given: dict[float, list[list[Measure]]], path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharey=True)
    for column, (axes, title) in enumerate(zip(panels, MEASURES, strict=True)):
        for run, (label, style) in enumerate((("without transitivity", "s--"), ("with transitivity", "o-"))):
            means, errors, _ = zip(*(runs[run][column] for runs in links_given.values()), strict=True)
            axes.errorbar(list(links_given), means, errors, fmt=style, capsize=3, label=None if column else label)
        axes.set(title=title, xlabel="Links given")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    # With a fixed salt and no date, one log gives the same bytes each time.
    with mpl.rc_context({"svg.hashsalt": "stitch", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
