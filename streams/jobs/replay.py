"""`stitch replay`: run the pipeline over logs, in one process."""

import gc
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path

from stitch_core.base.units import DAY_US
from stitch_core.decode.mentions import Mentions
from stitch_core.errors import StitchError
from stitch_core.replay.pipeline import Pipeline
from stitch_core.settings import InputSettings, Settings
from streams.inputs.id_lists import read_aliases, read_ids
from streams.inputs.options import LogInput
from streams.inputs.spill import open_spill
from streams.jobs.nights import replay_on
from streams.jobs.open_logs import open_logs, today
from streams.jobs.options import AliasOptions, ForgetOptions, ModelChoice, ModelTuning, NightOptions, ReplayOptions
from streams.jobs.replaying import epoch_of, stitch, write_results
from streams.kafka.options import HashKeyOptions
from streams.models.files import DEFAULT, load_model
from streams.remote.paths import Location
from streams.results.folder import replacing
from streams.results.graph import write_graph
from streams.results.rejected import kept_rejects
from streams.results.summary import SUMMARY, ReplaySummary
from streams.results.writer import ResultWriter
from streams.site.hash_key import replay_key
from streams.site.record import SettingTexts, SiteRecord
from streams.storage.temporary import temporary_disks


def run(
    choice: ModelChoice,
    tuning: ModelTuning,
    options: ReplayOptions,
    given: SettingTexts,
    forget_options: ForgetOptions,
    alias_options: AliasOptions,
    keys: HashKeyOptions,
    night: NightOptions,
    logs: Sequence[LogInput],
    out: Location,
    say: Callable[[str], None] = print,
) -> ReplaySummary:
    name, settings = choice.model or DEFAULT, SiteRecord.new(given, "").settings(given)
    if not night.state:
        further = forget_options.forget, tuning, alias_options.aliases, replay_key(keys.hash_key)
        summary = replay(logs, out, name, options.step_s, settings, *further)
    elif forget_options.forget:
        raise StitchError("--forget would miss what the state holds. Give the file to `stitch forget --state --file`.")
    else:
        is_chosen = choice.model or tuning != ModelTuning()
        model = load_model(name, settings.predicates, tuning.min_precision, tuning.shards) if is_chosen else None
        given = {**given, "hash-key": keys.hash_key}
        summary = replay_on(night, logs, out, model, options.step_s, given, alias_options.aliases, say)
    say(f"{summary}\nThe result is in {out}.")
    return summary


def replay(
    logs: Sequence[LogInput],
    out: Location,
    model_name: str,
    step_s: int | None,
    settings: Settings,
    forget: str = "",
    tuning: ModelTuning = ModelTuning(),  # noqa: B008  # it is frozen
    aliases: str = "",
    key: bytes = b"",
) -> ReplaySummary:
    forgotten = replace(read_ids(forget, settings), aliases=read_aliases(aliases))
    model = load_model(model_name, settings.predicates, tuning.min_precision, tuning.shards)
    with (
        replacing(out, last=SUMMARY) as folder,
        (folder / "merges.jsonl").open("wb") as merges,
        kept_rejects(folder) as rejects,
        open_logs(logs, settings, rejects.add) as log,
        temporary_disks() as open_disk,
        open_spill(0) as spill,
    ):
        of_stages = [getattr(settings, it.name) for it in fields(Settings)[len(fields(InputSettings)) :]]
        listed = forgotten.visitor_ids, forgotten.user_ids, forgotten.identifiers, forgotten.aliases
        last_day = min([today(), *log.days[-1:]])
        code = [
            Path(inspect.getfile(it.function)).read_bytes()
            for it in model.rules.user_predicates
            if inspect.isfunction(it.function)
        ]
        epoch = epoch_of(log.survey.digest, last_day, model.fingerprint(), code, step_s, of_stages, listed, key)
        pipeline = Pipeline(model, settings, today(), open_disk, key=key, epoch=epoch)
        writer = ResultWriter(merges, spill)
        names = set(forgotten.names_in(log)) if rejects.count else ()
        rejects.write(folder / "rejected.jsonl", Mentions(names).are_in)
        stitch(pipeline, writer, log, forgotten, step_s, max(log.days, default=0) * DAY_US)  # no alias expires
        graph = pipeline.graph
        del pipeline
        gc.collect()  # match holds most of the memory, which the results now need
        write_graph(graph, folder)
        return write_results(folder, graph, writer, log, (model_name, model.fingerprint()), settings)
