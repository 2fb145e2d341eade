"""`stitch train`: learn a model from the logins in logs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from stitch_core.errors import StitchError
from stitch_core.learn.paper import train_with
from stitch_core.learn.train import FAST, FULL, Trained, train
from stitch_core.learn.windows import Window, windows_of
from stitch_core.settings import Settings
from streams.embeddings import network_trainer
from streams.id_lists import read_ids
from streams.log_options import Log
from streams.logs import open_logs, today
from streams.models import save_model
from streams.options import ForgetOptions, TrainOptions
from streams.progress import progress
from streams.results.folder import make_folder
from streams.rules import load_rules, rules_of


def run(options: TrainOptions, settings: Settings, listed: ForgetOptions, logs: Sequence[Log], out: Path) -> None:
    if out.is_dir():
        raise StitchError(f"{out} is a folder. Name the model's file, such as {out / 'model.json'}.")
    if out.resolve() in [log.resolve() for log in logs if isinstance(log, Path)]:
        raise StitchError(f"--out is {out}, which is a log and would be lost. Name another file, such as model.json.")
    learn, forgotten = trainer(options, settings), read_ids(listed.forget)
    make_folder(out.parent)
    with open_logs(logs, settings) as log, progress("Building profiles"):
        windows = windows_of(forgotten.applied_to(log), settings, today())
    print(f"Read {log.read:,} records, of which {log.rejected:,} were rejected.")
    with progress("Learning", 1) as advance:
        trained = learn(windows, advance)
    save_model(trained.model, out)
    print(describe(trained, options.min_precision))
    if options.rules and trained.estimate:
        print(rules_of(trained.model), end="")
    print(f"Wrote {out}.")


def trainer(options: TrainOptions, settings: Settings) -> Callable[[list[Window], Callable[[float], None]], Trained]:
    """Training as the options ask for it. A mistake in the rules is told now, before any log is read."""
    learn: Callable[..., Trained] = train
    if options.embeddings:
        learn = network_trainer(options)
    elif options.rules:
        learn = partial(train_with, load_rules(options.rules, settings.predicates))
    return lambda windows, advance: learn(windows, FAST if options.fast else FULL, options.least_precision, advance)


def describe(trained: Trained, min_precision: float) -> str:
    learned = (
        f"Learned from {trained.accounts:,} accounts with several visitors. "
        f"About {trained.account_share:.0%} of people have an account."
    )
    if (found := trained.estimate) is None:
        return (
            f"{learned}\nPrecision {min_precision} is out of reach on this log, so this model infers nothing and joins "
            "by login only. To trade precision for recall, lower --min-precision or use --maximize f1."
        )
    keys = [*trained.model.caps, *(["nearest neighbours on URLs"] if trained.model.neighbours else [])]
    kept = f"Keys kept: {', '.join(keys)}. Layers kept: {len(trained.model.layers)}. {trained.verdict}".rstrip()
    return (
        f"{learned}\n{kept}\nEstimated from hidden logins, for the pairs that logins do not decide: precision "
        f"{found.precision:.2f} ± {found.precision_error:.2f}, recall {found.recall:.2f}, F1 {found.f1:.2f}, "
        f"at threshold {trained.model.cut.threshold}."
    )
