"""A backtest from end to end."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import polars as pl

from stitch_core.backtest import estimates
from stitch_core.backtest.entries import BASELINES, Entry, without
from stitch_core.backtest.examples import examples
from stitch_core.backtest.findings import Audience, Estimates, Findings, Result
from stitch_core.backtest.outcome import against_truth, outcome
from stitch_core.backtest.roster import Roster
from stitch_core.backtest.runs import Replayer, Run
from stitch_core.backtest.signals import signal_losses
from stitch_core.backtest.timeline import timeline
from stitch_core.errors import StitchError
from stitch_core.learn.train import LEAST_ACCOUNTS
from stitch_core.learn.windows import Window, windows_of
from stitch_core.model import LOGINS_ONLY, Model

_MANY_ACCOUNTS = 600


def default_folds(roster: Roster) -> int:
    """With few accounts, a model that lost half of them is much worse than the one that the user will get."""
    return 2 if roster.testable_accounts >= _MANY_ACCOUNTS else 4


def backtest(
    replayer: Replayer, entries: list[Entry], folds: int, owners: pl.DataFrame | None, advance: Callable[[float], None]
) -> Findings:
    """The first entry is the one tested. `advance` is told of shares of the work, which add up to 1."""
    roster = replayer.roster
    testable = roster.testable_accounts >= LEAST_ACCOUNTS
    if not testable and owners is None:
        raise StitchError(
            f"too few logins to test on. It takes {LEAST_ACCOUNTS} accounts that each logged in on two visitors, and "
            f"the log has {roster.testable_accounts}. Give it a longer log, or a --model and the owners in --truth."
        )
    windows, played = windows_of(replayer.log, replayer.settings, replayer.today), []
    for entry in entries:
        played.append((entry, _play(replayer, entry, windows, folds, lambda done: advance(0.8 * done / len(entries)))))
    left_out = [entry.name for entry in BASELINES]
    for entry in BASELINES:
        with suppress(_TooFewLoginsError):
            played.append((entry, _play(replayer, entry, windows, folds, lambda done: advance(0.05 * done))))
            left_out.remove(entry.name)

    # One set of weights serves all entries, so that they are compared on the same terms.
    tested = played[0][1]
    scouts = next((runs for _, runs in played if all(len(run.first) for run in runs)), tested)
    weights = estimates.weights_of(roster, scouts) if testable else None
    results = [_result(entry, runs, weights, owners) for entry, runs in played]
    found = results[0].estimates
    return Findings(
        # A model that infers nothing makes no mistake, as `Accuracy` has it.
        precision=found.precision.value if found.precision else None if results[0].outcome.inferred_pairs else 1.0,
        recall=found.recall.value if found.recall else None,
        f1=found.f1,
        audience=_audience(replayer, weights, owners),
        by_logins=next(result.outcome for result in results if result.role == "baseline"),
        results=results,
        left_out=left_out,
        signals=signal_losses(tested, windows[-1], weights.propensity.account_share) if weights else {},
        examples=examples(tested),
    )


class _TooFewLoginsError(StitchError):
    pass


def _play(
    replayer: Replayer, entry: Entry, windows: list[Window], folds: int, advance: Callable[[float], None]
) -> list[Run]:
    roster, timed, runs = replayer.roster, entry.role != "baseline", []
    masks = [roster.accounts != 0] if isinstance(entry.model, Model) else roster.folds(folds)
    for held_out in masks:
        try:
            model = entry.model
            model = model if isinstance(model, Model) else model(without(windows, roster.accounts[held_out]))
        except StitchError as error:
            raise _TooFewLoginsError(f"with 1 in {folds} accounts held out (see --folds), {error}") from None
        runs.append(replayer.run(model, held_out, timed=timed))
        advance(1 / len(masks))
    return runs


def _result(entry: Entry, runs: list[Run], weights: estimates.Weights | None, owners: pl.DataFrame | None) -> Result:
    roster, groupings = runs[0].roster, [run.regroup().groups for run in runs]
    found, timed = Estimates(None, None, None, None), entry.role != "baseline"
    if weights:
        found = estimates.estimates(runs, weights, estimates.ROUNDS if timed else estimates.CURVE_ROUNDS)
    return Result(
        name=entry.name,
        role=entry.role,
        folds=0 if isinstance(entry.model, Model) else len(runs),
        thresholds=[float(run.model.cut.threshold) if run.model != LOGINS_ONLY else None for run in runs],
        outcome=outcome(roster, groupings),
        estimates=found,
        curve=estimates.curve(runs, weights) if weights else [],
        timeline=timeline(runs, weights.propensity, found.precision.value)
        if weights and timed and found.precision
        else None,
        truth=None if owners is None else against_truth(roster, groupings, owners),
    )


def _audience(replayer: Replayer, weights: estimates.Weights | None, owners: pl.DataFrame | None) -> Audience:
    roster, days = replayer.roster, replayer.log.days
    accounts = roster.accounts[roster.accounts != 0]
    return Audience(
        days=len(days),
        visitors=len(roster.keys),
        logged_in=len(accounts),
        accounts=len(np.unique(accounts)),
        testable_accounts=roster.testable_accounts,
        account_share=round(weights.propensity.account_share, 4) if weights else None,
        in_truth=None if owners is None else len(set(roster.ids).intersection(owners["visitor_id"])),
    )
