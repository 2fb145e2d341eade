"""`stitch replay --state`: go on from the last replay."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from stitch_core.errors import StitchError
from stitch_core.graph.numbering import random_epoch
from stitch_core.model.model import Model
from streams.inputs.clicks import ClicksByDay
from streams.inputs.id_lists import IdList, read_aliases
from streams.inputs.logs import expand_folders
from streams.inputs.options import LogInput
from streams.jobs.open_logs import open_logs, today
from streams.jobs.options import NightOptions
from streams.jobs.replaying import stitch, write_results
from streams.kafka.options import WorkerOptions
from streams.models.files import DEFAULT, read_model
from streams.nightly import folder
from streams.nightly.draft import UNDELIVERED, Draft, drafting
from streams.nightly.new_logs import new_logs
from streams.nightly.record import StateRecord
from streams.remote.paths import Location, locate
from streams.results.folder import delete_unfinished, replacing
from streams.results.rejected import kept_rejects
from streams.results.summary import SUMMARY, ReplaySummary
from streams.site.hash_key import StoredKey
from streams.site.record import SettingTexts, SiteRecord


class _NothingNewError(Exception):
    """Aborts the replacing of the last results, which may not have been loaded yet."""


def replay_on(
    options: NightOptions,
    logs: Sequence[LogInput],
    out: Location,
    model: Model | None,
    step_s: int | None,
    given: SettingTexts,
    aliases: str,
    say: Callable[[str], None],
) -> ReplaySummary:
    """The `model` and the settings in `given` are stored if the state is new, and are otherwise only checked.

    The state is committed before `out` changes, since an id that was given out must never be given again. Until `out`
    has tonight's events, the state holds them too. So a run that is killed between the two loses none.
    """
    with folder.locked(state := Path(options.state)):
        version = folder.latest_version(state)
        record = _checked(StateRecord.read(version), options, given) if version else _new(options, model, given)
        if model and (chosen := model.fingerprint()) != (stored := record.site.model.fingerprint()):
            say(
                f"--model is {chosen}, but this state runs with model {stored}, so that one is used. "
                "`stitch rollout --state` changes it."
            )
        every = expand_folders(logs)
        logs, hashes = new_logs(every, () if options.again else record.logs)
        if skipped := len(every) - len(logs):
            say(f"Files that the state has taken in before, and that only --again reads: {skipped:,}.")
        # A log that has no value at a new path of consent is refused.
        is_continued, site = bool(version and not record.site.unmatched_consent), record.site
        record = replace(record, site=site.with_consent_at(site.unmatched_consent), uses_geoip=bool(given.get("geoip")))
        delete_unfinished(out)
        summary = _summary_in(out)
        with suppress(_NothingNewError):
            with (
                replacing(out, last=SUMMARY) as results,
                drafting(state, record, given, today()) as draft,
                kept_rejects(results) as rejects,
                open_logs(logs, draft.settings, rejects.add, is_continued=is_continued) as log,
            ):
                has_news = _take_in(draft, log, hashes, step_s, aliases)
                if summary and summary.epoch == record.epoch and not has_news:
                    counts = draft.writer.counts
                    counts["read"] = counts["rejected"] = counts["duplicate"] = 0
                    say(f"No log is new, so {out} stays as it is. A new --out gets any events that are waiting.")
                    draft.commit()
                    raise _NothingNewError
                rejects.write(draft.path / UNDELIVERED / "rejected.jsonl", lambda _: False)
                summary = _deliver(draft, log, results)
                draft.commit()
            folder.discard(folder.existing_version(state) / UNDELIVERED)
    assert summary
    return summary


def _take_in(draft: Draft, log: ClicksByDay, hashes: dict[str, str], step_s: int | None, aliases: str) -> bool:
    """Stitch tonight's log, and record its files by their `hashes`. Returns whether it had anything new."""
    counts, listed = draft.writer.counts, IdList([], [], [], draft.settings, read_aliases(aliases))
    draft.take(draft.adopt())
    stitch(draft.pipeline, draft.writer, log, listed, step_s, time.time_ns() // 1000)
    taken = {content for name, content in hashes.items() if name not in log.survey.useless_logs}
    draft.record = replace(draft.record, logs=tuple(sorted({*draft.record.logs, *taken})))
    counts["files"] += len(taken)
    return bool(counts["files"] or counts["accepted"])


def _deliver(draft: Draft, log: ClicksByDay, results: Path) -> ReplaySummary:
    """Write the present rows, and all that no earlier run has delivered."""
    draft.writer.flush()
    for name in ("merges.jsonl", "rejected.jsonl"):
        shutil.copyfile(draft.path / UNDELIVERED / name, results / name)
    draft.writer.write_removed_visits(results / "removed_visits.jsonl")
    model = draft.record.site.model
    in_force = _name_of(model), model.fingerprint()
    return write_results(results, draft.pipeline.graph, draft.writer, log, in_force, draft.settings)


def _new(options: NightOptions, model: Model | None, given: SettingTexts) -> StateRecord:
    usual = WorkerOptions()
    return StateRecord(
        SiteRecord.new(given, (model or read_model(DEFAULT)).encode().decode()),
        StoredKey.new(given.get("hash-key", "")),
        random_epoch(),
        options.profile_partitions or usual.profile_partitions,
        options.match_partitions or usual.match_partitions,
        int(time.time()),
    )


def _checked(record: StateRecord, options: NightOptions, given: SettingTexts) -> StateRecord:
    record.check_not_live()
    record.check_partitions(options.profile_partitions, options.match_partitions)
    record.site.check(given)
    if record.uses_geoip and "geoip" not in given:
        raise StitchError("earlier runs had --geoip, so these clicks would lack places. Give it, or --geoip ''.")
    return record


def _name_of(model: Model) -> str:
    if model.rules.is_logins_only:
        return "logins-only"
    return DEFAULT if model.forest == read_model(DEFAULT).forest else "stored"


def _summary_in(out: Location) -> ReplaySummary | None:
    with suppress(msgspec.MsgspecError):  # of a release that wrote no epoch
        if (path := locate(out) / SUMMARY).is_file():
            return msgspec.json.decode(path.read_bytes(), type=ReplaySummary)
    return None
