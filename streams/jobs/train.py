"""`stitch train`: learn a model from the logins in logs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from stitch_core.errors import StitchError
from stitch_core.evaluate.backtest.entries import TrainingMethod
from stitch_core.learn.holdout import Estimate
from stitch_core.learn.rule_training import train_with
from stitch_core.learn.train import EARLY_WEIGHT_FOR_F1, FAST, FULL, Trained, TrainingPlan, learn_scores, train
from stitch_core.learn.windows import Window, windows_of
from stitch_core.model.model import Model
from stitch_core.settings import Settings
from streams.inputs.id_lists import read_ids
from streams.inputs.options import LogInput, TopicLog
from streams.jobs.labels import with_labels
from streams.jobs.network import network_trainer
from streams.jobs.open_logs import open_logs, today
from streams.jobs.options import ForgetOptions, TrainOptions
from streams.jobs.progress import progress
from streams.jobs.sampling import sample_log
from streams.models.files import DEFAULT, read_model, save_model
from streams.models.rules import load_rules, rules_of
from streams.remote.paths import Location
from streams.results.folder import make_folder
from streams.storage.temporary import temporary_disks


def run(
    options: TrainOptions,
    settings: Settings,
    forget_options: ForgetOptions,
    logs: Sequence[LogInput],
    out: Location,
    say: Callable[[str], None] = print,
) -> Trained:
    if out.is_dir():
        raise StitchError(f"{out} is a folder. Name the model's file, such as {out / 'model.json'}.")
    if out.resolve() in [log.resolve() for log in logs if not isinstance(log, TopicLog)]:
        raise StitchError(f"--out is {out}, which is a log and would be lost. Name another file, such as model.json.")
    (learn, plan), forgotten = _method(options, settings), read_ids(forget_options.forget, settings)
    make_folder(out.parent)
    with open_logs(logs, settings) as log, ExitStack() as stack:
        say(f"Read {log.read:,} records, of which {log.rejected:,} were rejected.")
        sample, sampled = stack.enter_context(
            sample_log(forgotten.applied_to(log), settings, options.shards, options.max_clicks, say)
        )
        labelled = with_labels(sampled, log.survey, settings, say)
        with progress("Building profiles", 1) as advance, temporary_disks() as open_disk:
            reads_trails = bool(plan.neighbours or options.embeddings)
            windows = windows_of(labelled, settings, today(), open_disk, sample, advance, keeps_trails=reads_trails)
    with progress("Learning", 1) as advance:
        trained = learn(windows, plan, options.least_precision, advance)
    save_model(trained.model, out)
    say(describe(trained, options.min_precision))
    if options.rules and trained.estimate:
        say(rules_of(trained.model).removesuffix("\n"))
    say(f"Wrote {out}.")
    return trained


def learner(options: TrainOptions, settings: Settings) -> TrainingMethod:
    """Wrap the training that `stitch train` would do, for a backtest to run on each fold."""
    learn, plan = _method(options, settings)

    def scores(windows: list[Window]) -> Model:
        if learn is train:
            return learn_scores(windows, plan, lambda _: None).model
        # The other trainers always choose a threshold. Without a least precision they never fall back to logins only.
        return learn(windows, replace(plan, may_keep_prior=False), None, lambda _: None).model

    return TrainingMethod(lambda windows, advance: learn(windows, plan, options.least_precision, advance), scores)


def _method(options: TrainOptions, settings: Settings) -> tuple[Callable[..., Trained], TrainingPlan]:
    """Return the training function and the plan that the options ask for.

    Rules are loaded here, so that a mistake in them is reported before any log is read.
    """
    learn: Callable[..., Trained] = train
    if options.embeddings:
        learn = network_trainer(options)
    elif options.rules:
        learn = partial(train_with, load_rules(options.rules, settings.predicates))
    # Training may keep the default model, but not if the user asked for one layer or for other rules.
    plan = FAST if options.fast else replace(FULL, prior=read_model(DEFAULT), may_keep_prior=not options.rules)
    return learn, replace(plan, early_weight=EARLY_WEIGHT_FOR_F1) if options.maximize else plan


def describe(trained: Trained, min_precision: float) -> str:
    lines = [
        f"Learned from {trained.accounts:,} accounts with several visitors. "
        f"About {trained.account_share:.0%} of people have an account."
    ]
    model, default = trained.model, trained.of_prior
    if trained.estimate is None:
        too = f" The default model misses it too, with {_precision(default)}." if default else ""
        lines.append(
            f"Precision {min_precision} is out of reach on this log, so this model infers nothing and joins by login "
            f"only.{too} To trade precision for recall, lower --min-precision or use --maximize f1."
        )
        return "\n".join(lines)
    if trained.is_prior:
        lines.append(
            "This is the default model: these logins neither teach a better one, nor show that it misses the goal."
        )
    else:
        keys = [*model.caps, *(["nearest neighbours on URLs"] if model.neighbours else [])]
        lines.append(f"Keys kept: {', '.join(keys)}. Layers kept: {len(model.layers)}. {trained.verdict}".rstrip())
    first = model.cut.at_age(0).threshold
    young = f", and up to {first} in a site's first days" if first > model.cut.threshold else ""
    lines.append(
        f"Estimated from hidden logins, for the pairs that logins do not decide: {_figures(trained.estimate)}, "
        f"at threshold {model.cut.threshold}{young}."
    )
    if default and not trained.is_prior:
        lines.append(f"It replaces the default model, which on the same logins has {_figures(default)}.")
    return "\n".join(lines)


def _precision(found: Estimate) -> str:
    return f"precision {found.precision:.2f} ± {found.precision_error:.2f}"


def _figures(found: Estimate) -> str:
    return f"{_precision(found)}, recall {found.recall:.2f}, F1 {found.f1:.2f}"
