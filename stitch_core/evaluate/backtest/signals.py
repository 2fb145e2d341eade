"""Which signals a model relies on: how much worse it ranks held-out pairs when one signal's features are shuffled."""

import re
from collections import defaultdict

import numpy as np
from sklearn.metrics import average_precision_score

from stitch_core.base.types import FeatureRows, Mask
from stitch_core.evaluate.backtest.runs import ModelRun
from stitch_core.features.pair import FEATURES
from stitch_core.learn.windows import Window
from stitch_core.match.score import Scorer

_MOST_PAIRS = 50_000
# The features that read each signal. One that crosses two signals belongs to both.
_READERS = {
    "ip": r"^(ip|network|likelihood)",
    "geo": r"^(point|area|likelihood)|cell|region|_km$",
    "agent": r"^(agent|device|version)|browser\b",
    "url": r"^(section|topic|page|opening|habit|path|choice|browsing|likelihood)",
    "time": r"^(half_hour|days|span|weekend|gap|start_gap|hours|clock_gap|week_gap|site_days)",
}
COLUMNS = {
    signal: [column for column, name in enumerate(FEATURES) if re.search(pattern, name)]
    for signal, pattern in _READERS.items()
}


def signal_losses(runs: list[ModelRun], window: Window, account_share: float) -> dict[str, float]:
    """By signal, the share of the first forest's average precision that shuffling loses, greatest first."""
    losses = defaultdict(list)
    for run in runs:
        rows, same = _held_out_pairs(run, window)
        if same.any() and not same.all():
            for signal, loss in _losses(Scorer(run.model), rows, same, account_share).items():
                losses[signal].append(loss)
    means = {signal: round(max(float(np.mean(by_run)), 0.0), 4) for signal, by_run in losses.items()}
    return dict(sorted(means.items(), key=lambda item: -item[1]))


def _held_out_pairs(run: ModelRun, window: Window) -> tuple[FeatureRows, Mask]:
    """A sample of the candidates with both sides held out: their features, and whether each is a true pair."""
    window, accounts = window.under(run.model.browsing), window.accounts
    held_out = np.isin(accounts, run.roster.accounts[run.held_out])
    first, second = window.candidates(run.model.caps, np.flatnonzero(held_out))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(held_out[first] & held_out[second]))[:_MOST_PAIRS]
    first, second = first[chosen], second[chosen]
    return window.describe(first, second), accounts[first] == accounts[second]


def _losses(scorer: Scorer, rows: FeatureRows, same: Mask, account_share: float) -> dict[str, float]:
    order, weights = np.random.default_rng(0).permutation(len(rows)), np.where(same, account_share, 1)

    def quality(shuffled: list[int]) -> float:
        changed = rows.copy()
        changed[:, shuffled] = rows[:, shuffled][order]
        return float(average_precision_score(same, scorer.score(changed), sample_weight=weights))

    unshuffled = quality([])
    return {signal: 1 - quality(columns) / unshuffled for signal, columns in COLUMNS.items()}
