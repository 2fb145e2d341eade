"""The table of subcommands, and the entry point of `stitch`.

Nothing heavy may be imported here. Help must be instant, and `--threads` must be applied before numpy, numba and polars
load.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from stitch_core.errors import StitchError
from stitch_core.settings import IDENTIFIER_TYPE, InputSettings, Settings
from streams.api.options import HttpOptions
from streams.cli.flags import add_flags
from streams.cli.memory import keep_heap_compact
from streams.cli.threads import ThreadOptions, limit_threads
from streams.inputs.options import TopicSpan, logs_of
from streams.jobs import settings
from streams.jobs.options import (
    AliasOptions,
    BacktestOptions,
    ComparisonOptions,
    ForgetOptions,
    HandoverOptions,
    ModelChoice,
    ModelTuning,
    NightOptions,
    ReplayOptions,
    TrainOptions,
)
from streams.kafka.options import (
    CommandOptions,
    HashKeyOptions,
    KafkaOptions,
    StateOptions,
    TargetOptions,
    WorkerOptions,
)
from streams.remote.paths import locate

_JOBS = "streams.jobs"  # the subcommands that the library has too
LOGS = {
    "logs": {
        "nargs": "+",
        "type": locate,
        "metavar": "LOG",
        "help": "A file or a folder, here or on s3://, gs:// or az://. Or - for standard input, or kafka:TOPIC.",
    }
}


def _out(metavar: str, text: str, *, required: bool = True, remote: bool = False) -> dict[str, dict[str, Any]]:
    return {"--out": {"type": locate if remote else Path, "required": required, "metavar": metavar, "help": text}}


def _id(text: str) -> str:
    if not text or text.encode(errors="replace").decode() != text:
        raise argparse.ArgumentTypeError("an id is text in UTF-8, and not empty")
    return text


def _identifier(text: str) -> tuple[str, str]:
    kind, _, value = text.partition("=")
    if not IDENTIFIER_TYPE.fullmatch(kind.lower()) or not value:
        raise argparse.ArgumentTypeError("an identifier is TYPE=VALUE, such as email=ann@example.com")
    return kind.lower(), _id(value)


_IDENTIFIER: dict[str, Any] = {"type": _identifier, "metavar": "TYPE=VALUE", "help": "An identifier."}
_ID: dict[str, Any] = {"type": _id, "metavar": "ID"}
_IDS = _ID | {"action": "append", "default": []}
_PAIR: dict[str, Any] = {"type": _id, "nargs": 2, "metavar": "VISITOR", "help": "Two visitor ids."}
_REPLAY = {"--replay": {"type": Path, "metavar": "DIR", "help": "Ask a replay's folder, and not a worker."}}
_UNDO = {"--undo": {"action": "store_true", "help": "Take back what an operator said of the two."}}


@dataclass(frozen=True)
class Subcommand:
    """One subcommand, which `<package>.<name>.run` carries out.

    `declarations` are dataclasses of settings, and `run` gets a filled instance of each, in order. `arguments` go to
    argparse's `add_argument`, and `run` gets their values by name.
    """

    help: str
    declarations: tuple[type, ...] = ()
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)
    # If set, the `Settings` may be stored ones. In their place `run` gets the text of those that the user gave.
    on_site: bool = False
    package: str = "streams.cli.commands"

    @property
    def all_declarations(self) -> tuple[type, ...]:
        """Adds `--threads` and, since any log may be a topic, the Kafka settings of a command that reads logs."""
        for_logs = (TopicSpan, KafkaOptions) if "logs" in self.arguments else ()
        return tuple(dict.fromkeys((*self.declarations, *for_logs, ThreadOptions)))


COMMANDS = {
    "demo": Subcommand(
        "Simulate a shop's traffic, stitch it, and show what came out.",
        (),
        _out("DIR", "Keep the clicks and the result in this folder.", required=False),
    ),
    "replay": Subcommand(
        "Stitch a log in one process.",
        (ModelChoice, ModelTuning, ReplayOptions, Settings, ForgetOptions, AliasOptions, HashKeyOptions, NightOptions),
        LOGS | _out("DIR", "The folder for the result.", remote=True),
        package=_JOBS,
        on_site=True,
    ),
    "train": Subcommand(
        "Learn a model from the logins in a log.",
        (TrainOptions, Settings, ForgetOptions),
        LOGS | _out("MODEL", "The model file to write.", remote=True),
        package=_JOBS,
    ),
    "features": Subcommand(
        "Measure how unique and how reliable each signal is.",
        (Settings,),
        LOGS | _out("FILE", "The plot, as .svg or .png. Default: features.svg.", required=False),
    ),
    "experiments": Subcommand(
        "Rerun the experiments of Kim et al. (2017) on a log with logins.",
        (Settings,),
        LOGS | _out("DIR", "The folder for the tables and the figure. Default: experiments.", required=False),
    ),
    "backtest": Subcommand(
        "Hide logins, replay, and report how well they were recovered. Without --model it trains one.",
        (ModelChoice, BacktestOptions, TrainOptions, ReplayOptions, Settings, ForgetOptions),
        LOGS
        | _out("DIR", "The folder for backtest.json and report.html.", remote=True)
        | {"--truth": {"type": Path, "metavar": "FILE", "help": "Known owners, as CSV with visitor_id and person_id."}},
        package=_JOBS,
    ),
    "rules": Subcommand(
        "Print the rules of a model or a preset, to edit for `stitch train --rules`.",
        (),
        {"source": {"metavar": "MODEL|PRESET", "help": "A model file, default, or a preset such as ip+geo-core-ua."}},
    ),
    "scemnet": Subcommand(
        "Compare SCEmNet and JSCEmNet with their baseline, on the logins in a log or on the CIKM Cup 2016's folder.",
        (ComparisonOptions, Settings),
        LOGS,
    ),
    "simulate": Subcommand(
        "Write simulated clicks, and who made them.",
        (),
        _out("DIR", "The folder for clicks.jsonl.gz and truth.csv.")
        | {
            "--site": {
                "default": "shop",
                "help": "shop (the default), news, offices, app, intranet, no-ip, no-position, no-url, "
                "only-positions, only-urls, or random for one drawn from the seed.",
            },
            "--people": {"type": int, "default": 5000, "metavar": "N", "help": "How many people. Default: 5000."},
            "--days": {"type": int, "default": 14, "metavar": "N", "help": "How many days. Default: 14."},
            "--seed": {"type": int, "default": 0, "metavar": "N", "help": "One seed, the same files. Default: 0."},
            "--checkouts": {
                "type": float,
                "metavar": "SHARE",
                "help": "The share of visits that end with an e-mail address. Default: the site's.",
            },
        },
    ),
    "compile": Subcommand("Compile the inner loops now, and not in the first command that needs them."),
    "worker": Subcommand(
        "Run the pipeline on Kafka. A site's first worker stores its model and settings there, for all later ones.",
        (ModelChoice, ModelTuning, KafkaOptions, WorkerOptions, Settings, HttpOptions, HandoverOptions),
        on_site=True,
    ),
    "rollout": Subcommand(
        "Put a model in force on the live pipeline.",
        (KafkaOptions, TargetOptions, ModelTuning),
        {
            "model": {"metavar": "MODEL", "help": "A file from `stitch train`, default, or logins-only."},
            "--dry-run": {"action": "store_true", "help": "Show the merges and splits that would follow, and stop."},
        },
    ),
    "settings": Subcommand(
        "Show the live pipeline's settings, and what the given ones would change and erase.",
        (KafkaOptions, Settings, StateOptions),
        {"--apply": {"action": "store_true", "help": "Make the change."}},
        on_site=True,
    ),
    "publish": Subcommand(
        "Put a log on the topic PREFIX.clicks, in order of day.",
        (KafkaOptions, InputSettings),
        LOGS | {"--again": {"action": "store_true", "help": "Also send the records that were published before."}},
    ),
    "wait": Subcommand(
        "Wait until all clicks sent so far have had their full effect on the feed.", (KafkaOptions, CommandOptions)
    ),
    "tail": Subcommand(
        "Print the feed as JSON lines, from its start, and follow it.",
        (KafkaOptions,),
        {"--to-end": {"action": "store_true", "help": "Stop at the feed's present end."}},
    ),
    "lookup": Subcommand(
        "Show a visitor's row, the members of an identity, or the visitors with an identifier.",
        (HttpOptions, StateOptions),
        {
            "--visitor": _ID | {"help": "A visitor id."},
            "--user": _ID | {"help": "A login."},
            "--identity": _ID | {"help": "An identity id."},
            "--id": _IDENTIFIER,
        }
        | _REPLAY,
    ),
    "explain": Subcommand(
        "Say why two visitors are joined, or are not.", (HttpOptions, StateOptions), {"visitors": _PAIR} | _REPLAY
    ),
    "export": Subcommand(
        "Print all that is held on one person, as JSON.",
        (KafkaOptions, TargetOptions),
        {"--visitor": _ID | {"help": "A visitor id."}, "--user": _ID | {"help": "A login."}, "--id": _IDENTIFIER}
        | _REPLAY,
    ),
    "forget": Subcommand(
        "Erase visitors, or logins and identifiers with their devices, from the live pipeline.",
        (KafkaOptions, TargetOptions),
        {
            "--visitor": _IDS | {"help": "A visitor id. It can be repeated."},
            "--user": _IDS | {"help": "A login. It can be repeated."},
            "--id": _IDS | _IDENTIFIER | {"help": "An identifier. It can be repeated."},
            "--file": {"default": "", "help": 'Lines of {"visitor_id": "ID"}, {"user_id": "ID"} or {"ids": {...}}.'},
            "--dry-run": {"action": "store_true", "help": "Give the receipt, and erase nothing."},
        },
    ),
    "alias": Subcommand(
        "Declare two logins one account, which goes by the new one.",
        (KafkaOptions, TargetOptions),
        {"logins": _PAIR | {"nargs": "*", "metavar": "LOGIN", "help": "The old login, and the new one."}}
        | {"--file": {"default": "", "help": 'Lines of {"old": "ID", "new": "ID"}.'}}
        | _UNDO,
    ),
    "link": Subcommand("Declare two visitors one person.", (KafkaOptions, TargetOptions), {"visitors": _PAIR} | _UNDO),
    "unlink": Subcommand(
        "Declare two visitors different people, or take back a model's old guesses.",
        (KafkaOptions, TargetOptions),
        {"visitors": _PAIR | {"nargs": "*"}}
        | _UNDO
        | {"--guesses-of": {"metavar": "MODEL", "help": "The fingerprint of a model that is no longer in force."}},
    ),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stitch", description="Join the cookies and devices of one person.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        for argument, details in command.arguments.items():
            subparser.add_argument(argument, **details)
        for declaration in command.all_declarations:
            add_flags(subparser, declaration)
        if command.declarations:
            subparser.add_argument("--config", metavar="FILE", help="A TOML file of settings. Also STITCH_CONFIG.")
    return parser


def _run(flags: argparse.Namespace) -> None:
    command = COMMANDS[flags.command]
    every = {declaration for other in COMMANDS.values() for declaration in other.all_declarations}
    file = settings.read_file(getattr(flags, "config", None) or os.environ.get("STITCH_CONFIG"), every)
    given = vars(flags)
    limit_threads(settings.load(ThreadOptions, given, file).threads)
    keep_heap_compact()
    declared = [
        (settings.given if command.on_site and declaration is Settings else settings.load)(declaration, given, file)
        for declaration in command.declarations
    ]
    if "logs" in command.arguments:
        flags.logs = logs_of(flags.logs, *(settings.load(one, given, file) for one in (KafkaOptions, TopicSpan)))
    names = [argument.lstrip("-").replace("-", "_") for argument in command.arguments]
    import_module(f"{command.package}.{flags.command}").run(*declared, **{name: getattr(flags, name) for name in names})


def main(arguments: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(arguments)
    try:
        _run(flags)
    except BrokenPipeError:
        # The program reading our output, such as `head`, has exited. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (StitchError, OSError) as error:
        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
        print(f"stitch {flags.command}: {named or error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
