"""The paper's tables, as Markdown that also reads well in a terminal."""

from collections.abc import Sequence

from stitch_core.papers.kim.entropy import SignalEntropy
from stitch_core.papers.kim.folds import Measure
from stitch_core.papers.kim.pairs import FOLDS, LabelledPairs
from stitch_core.papers.kim.run import ExperimentFindings, ResultTable
from streams.results.figures import MEASURES


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def signals_table(signals: list[SignalEntropy]) -> str:
    rows = [
        (name, f"{coverage:.0%}", f"{values:,}", *("absent" if score is None else f"{score:.3f}" for score in scores))
        for name, coverage, values, *scores in signals
    ]
    return table(("Signal", "Clicks with it", "Values", "Uniqueness", "Reliability"), rows)


def experiments_page(found: ExperimentFindings, figure: str) -> str:
    given: ResultTable = {
        (f"{share:.0%}", label): measures
        for share, runs in found.links_given.items()
        for label, measures in zip(("without", "with"), runs, strict=True)
    }
    radius = f"θ is {found.radius_km:.2f} km." if found.radius_km else "No account has two positions, so θ is not used."
    parts = (
        "# The experiments of Kim et al. (2017)",
        f"Each cell is the mean of {FOLDS} folds, with its standard error. * and ** mark a difference from the nearest "
        "other run\nat p < 0.05 and p < 0.02, by a paired t-test. False pairs are drawn at random and are few, so "
        f"precision is far above\nwhat the whole site would see: `stitch backtest` measures that. {radius}",
        *([] if found.has_agents else ["The log has no agents, so each product with UA is its other factor alone."]),
        "## Table 1: feature sets",
        f"Week one by login against week two by cookie: {_size(found.weeks)}.",
        _results(("Model",), found.feature_sets),
        "## Table 2: methods and geo variants",
        _results(("Method", "Features"), found.methods),
        "## Figure 4: links given",
        f"Cookie against cookie: {_size(found.cookies)}. Each run is tested against the other of its share.",
        f"![Precision, recall and F1 by the share of links given]({figure})",
        _results(("Links given", "Transitivity"), given),
    )
    return "\n\n".join(parts) + "\n"


def _size(pairs: LabelledPairs) -> str:
    return f"{pairs.accounts:,} accounts and {len(pairs.same):,} pairs, of which {pairs.same.mean():.0%} are true"


def _results(labels: tuple[str, ...], results: ResultTable) -> str:
    return table((*labels, *MEASURES), [(*row, *map(_cell, measures)) for row, measures in results.items()])


def _cell(measure: Measure) -> str:
    stars = "*" * ((measure.p_value < 0.05) + (measure.p_value < 0.02))
    return f"{measure.mean:.3f} ({measure.error:.3f}) {stars}".rstrip()
