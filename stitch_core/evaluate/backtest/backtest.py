"""A backtest from end to end."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stitch_core.errors import StitchError
from stitch_core.evaluate.backtest import estimates
from stitch_core.evaluate.backtest.days import days_of
from stitch_core.evaluate.backtest.entries import BASELINES, ModelEntry, fold_model
from stitch_core.evaluate.backtest.examples import examples
from stitch_core.evaluate.backtest.findings import (
    Audience,
    BacktestFindings,
    Estimates,
    ModelResult,
    Origin,
    SampledPart,
)
from stitch_core.evaluate.backtest.headcount import headcount
from stitch_core.evaluate.backtest.outcome import against_truth, outcome
from stitch_core.evaluate.backtest.roster import Roster
from stitch_core.evaluate.backtest.runs import ModelRun, Replayer
from stitch_core.evaluate.backtest.signals import signal_losses
from stitch_core.evaluate.backtest.timeline import timeline
from stitch_core.learn.sampling import LogSample
from stitch_core.learn.train import LEAST_ACCOUNTS
from stitch_core.learn.windows import Window, windows_of
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.replay.progress import Advance, part_of

_MANY_ACCOUNTS = 600


class _Replayed(NamedTuple):
    """One entry with its replays."""

    entry: ModelEntry
    origin: Origin
    production: ModelRun  # the run of the model that was given, or that training gave
    runs: list[ModelRun]  # the runs to measure on; together they hold out every account once


def default_folds(roster: Roster) -> int:
    """More folds for fewer accounts: a model that loses half of only a few is much worse than the one the user gets."""
    return 2 if roster.testable_accounts >= _MANY_ACCOUNTS else 4


def backtest(replayer: Replayer, entries: list[ModelEntry], folds: int, advance: Advance) -> BacktestFindings:
    """Measure the entries and the baselines. The first entry is the model under test.

    `advance` is called with each finished share of the work. The shares add up to 1.
    """
    roster = replayer.roster
    testable = roster.testable_accounts >= LEAST_ACCOUNTS
    if not testable and replayer.owners is None:
        raise StitchError(
            f"too few logins to test on. It takes {LEAST_ACCOUNTS} accounts that each logged in on two visitors, and "
            f"the log has {roster.testable_accounts}. Give it a longer log, or a --model and the owners in --truth."
        )
    with replayer.disks() as open_disk:
        windows = windows_of(
            replayer.log,
            replayer.settings,
            replayer.today,
            open_disk,
            replayer.sample,
            part_of(advance, 0.05),
        )
    replayer = replace(replayer, roster=(roster := roster.with_bots(windows)))
    replayed = [
        _replay_entry(replayer, entry, windows, folds, part_of(advance, 0.65 / len(entries))) for entry in entries
    ]
    left_out = [entry.name for entry in BASELINES]
    for entry in BASELINES:
        with suppress(_TooFewLoginsError):
            replayed.append(_replay_entry(replayer, entry, windows, folds, part_of(advance, 0.05)))
            left_out.remove(entry.name)
    advance(0.05 * len(left_out))

    # One set of weights serves all entries, so that they are compared on the same terms.
    tested = replayed[0].runs
    runs_with_pairs = next((each.runs for each in replayed if all(len(run.first) for run in each.runs)), tested)
    weights = estimates.weights_of(roster, runs_with_pairs) if testable else None
    results = []
    for each in replayed:
        results.append(_result(replayer, each, weights))
        advance(0.15 / len(replayed))
    found = results[0].estimates
    return BacktestFindings(
        # A model that infers nothing makes no mistake, so its precision is 1, as in `Accuracy`.
        precision=found.precision.value if found.precision else None if results[0].outcome.inferred_pairs else 1.0,
        recall=found.recall.value if found.recall else None,
        f1=found.f1,
        sample=_sampled_part(replayer.sample),
        audience=_audience(replayer, weights),
        by_logins=next(result.outcome for result in results if result.role == "baseline"),
        results=results,
        left_out=left_out,
        signals=signal_losses(tested, windows[-1], weights.propensity.account_share) if weights else {},
        examples=examples(tested),
    )


class _TooFewLoginsError(StitchError):
    pass


def _replay_entry(
    replayer: Replayer, entry: ModelEntry, windows: list[Window], folds: int, advance: Advance
) -> _Replayed:
    """Train the entry if it needs that, and replay it.

    A model whose trees learned from this log is also learned and replayed again for each fold. Any other model has one
    run, which counts for all accounts.
    """
    roster, timed = replayer.roster, entry.role != "baseline"

    def single_run(model: Model, origin: Origin, share: float) -> _Replayed:
        run = replayer.run(model, roster.accounts != 0, timed=timed, advance=part_of(advance, share))
        return _Replayed(entry, origin, run, [run])

    if isinstance(entry.model, Model):
        return single_run(entry.model, "given", 1)
    with _as_too_few_logins(""):
        trained = entry.model.train(windows, part_of(advance, 0.2))
    if trained.is_prior or not trained.model.forest or not entry.model.learn_scores:
        return single_run(trained.model, "default" if trained.is_prior else "learned", 0.8)
    nobody, runs, of_a_run = np.zeros(len(roster.keys), np.bool_), [], part_of(advance, 0.6 / (1 + folds))
    production = replayer.run(trained.model, nobody, timed=timed, advance=of_a_run)
    for held_out in roster.folds(folds):
        with _as_too_few_logins(f"with 1 in {folds} accounts held out (see --folds), "):
            model = fold_model(trained.model, entry.model.learn_scores, windows, roster.accounts[held_out])
        advance(0.2 / folds)
        runs.append(replayer.run(model, held_out, timed=timed, advance=of_a_run))
    return _Replayed(entry, "learned", production, runs)


@contextmanager
def _as_too_few_logins(circumstance: str) -> Iterator[None]:
    """Raise training's error again as `_TooFewLoginsError`, with `circumstance` before its text."""
    try:
        yield
    except StitchError as error:
        raise _TooFewLoginsError(f"{circumstance}{error}") from None


def _result(replayer: Replayer, replayed: _Replayed, weights: estimates.LoginWeights | None) -> ModelResult:
    entry, origin, production, runs = replayed
    roster, groups = replayer.roster, production.regroup().groups
    found, timed = Estimates(None, None, None, None), entry.role != "baseline"
    if weights:
        found = estimates.estimates(runs, weights, estimates.ROUNDS if timed else estimates.CURVE_ROUNDS)
    return ModelResult(
        name=entry.name,
        role=entry.role,
        origin=origin,
        folds=0 if runs[0] is production else len(runs),
        shards=production.model.shard_count,
        threshold=float(production.model.cut.threshold) if production.model != LOGINS_ONLY else None,
        outcome=outcome(roster, groups),
        estimates=found,
        curve=estimates.curve(runs, weights) if weights else [],
        days=days_of(production, runs, weights, found.precision) if timed else [],
        timeline=timeline(runs, weights.propensity, found.precision.value)
        if weights and timed and found.precision
        else None,
        truth=None if replayer.owners is None else against_truth(roster, groups, replayer.owners),
    )


def _sampled_part(sample: LogSample) -> SampledPart | None:
    from_date = str(np.datetime64(sample.first_day, "D")) if sample.first_day else None
    return (
        None
        if sample.is_whole
        else SampledPart(len(sample.kept), sample.sharding.shards, from_date, round(sample.share, 4))
    )


def _audience(replayer: Replayer, weights: estimates.LoginWeights | None) -> Audience:
    roster, days, owners = replayer.roster, replayer.log.days, replayer.owners
    accounts = roster.accounts[roster.accounts != 0]
    return Audience(
        days=len(days),
        visitors=len(roster.keys),
        crawlers=int(roster.crawlers.sum()),
        bots=int(roster.bots.sum()),
        people=headcount(roster, weights) if weights else None,
        logged_in=len(accounts),
        accounts=len(np.unique(accounts)),
        testable_accounts=roster.testable_accounts,
        account_share=round(weights.propensity.of_people().account_share, 4) if weights else None,
        in_truth=None if owners is None else len(set(roster.ids).intersection(owners["visitor_id"])),
    )
