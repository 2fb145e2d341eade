"""The stages of a state folder, at work on a draft of its next version."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from stitch_core.errors import StitchError
from stitch_core.match import MatchStage
from stitch_core.messages import Adopt, Message, Stage
from stitch_core.replay.pipeline import Pipeline, SiteShape
from stitch_core.replay.spilling import BUDGET_BYTES
from streams.models.rules import load_functions
from streams.nightly import folder
from streams.nightly.record import StateRecord
from streams.results.writer import ResultWriter
from streams.site.record import SettingTexts
from streams.storage.database import Database
from streams.storage.record_buffer import RecordBuffer
from streams.storage.stored_tables import StoredTables
from streams.worker.warm_start import resume_shards, save_shards

UNDELIVERED = "undelivered"  # in a version: the events, visits and rejects that no --out has been given yet
# Identity numbers keep up with the clock, so a state that is restored from a backup does not repeat those it has lost.
_NUMBERS_A_SECOND = 16
_ADVICE = "Run the command again. If that fails too, restore the folder from a backup."
_ROOM_ADVICE = "Make room, and run the command again. The state is as it was."


def open_database(version: Path, stage: str, partition: int, *, read_only: bool = False) -> Database:
    return Database(version / f"{stage}-{partition}", _ADVICE, _ROOM_ADVICE, read_only=read_only)


class Draft:
    """Nothing that is done to `pipeline`, `writer` and `record` lasts without `commit`."""

    def __init__(self, stack: ExitStack, path: Path, record: StateRecord, given: SettingTexts, today: int) -> None:
        self.path, self.record, self._stack, site = path, record, stack, record.site
        self.settings = site.settings(given)
        functions = load_functions(self.settings.predicates)
        model = site.in_force.with_functions(functions)
        has_history = folder.latest_version(path.parent) is not None
        shape = SiteShape(record.profile_partitions, record.match_partitions, site.keeps_trails, functions, has_history)
        key = record.key.derived(given.get("hash-key", ""))
        self.pipeline = Pipeline(model, self.settings, today, key=key, epoch=record.epoch, shape=shape)
        self.writer = stack.enter_context(ResultWriter.continued(path / UNDELIVERED))
        self._databases = [stack.enter_context(closing(open_database(path, *task))) for task in record.tasks]
        self._tables: list[StoredTables] = []
        stages: list[Stage] = [*self.pipeline.profiles, *self.pipeline.matches, self.pipeline.graph]
        for stage, database, (name, _) in zip(stages, self._databases, record.tasks, strict=True):
            cache_bytes = BUDGET_BYTES // sum(other == name for other, _ in record.tasks)
            records = RecordBuffer(database, write_through=True)
            self._tables.append(StoredTables(records, stage.tables, cache_bytes=cache_bytes))
            stage.restore()
        self.pipeline.graph.counters.skip_identities(int(time.time() - record.started_s) * _NUMBERS_A_SECOND)
        for match, place in self._matches():
            resume_shards(match, place, record.epoch)

    def take(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.writer.take(message)

    def adopt(self) -> Iterator[Message]:
        """Put the record's model in force."""
        return self.pipeline.adopt(Adopt(self.record.site.text_in_force, self.record.site.sharding))

    def commit(self, *, erases: bool = False) -> None:
        """If the draft `erases` anything, no file holds that afterwards."""
        for tables, database in zip(self._tables, self._databases, strict=True):
            tables.take_changes()
            if erases and not database.rewrite_files():
                raise StitchError(f"the files in {self.path.parent} could not be written anew. {_ROOM_ADVICE}")
            database.flush()
        for match, place in self._matches():
            save_shards(match, place, self.record.epoch)
        self.writer.keep(self.path / UNDELIVERED)
        self.record.write(self.path)
        self._stack.close()
        if self.writer.is_empty:
            shutil.rmtree(self.path / UNDELIVERED)
        elif erases:
            (self.path / UNDELIVERED / "rejected.jsonl").unlink(missing_ok=True)
        folder.commit(self.path)

    def _matches(self) -> Iterator[tuple[MatchStage, Path]]:
        return ((stage, self.path / f"match-{partition}") for partition, stage in enumerate(self.pipeline.matches))


@contextmanager
def drafting(state: Path, record: StateRecord, given: SettingTexts, today: int) -> Iterator[Draft]:
    """The state must be `locked`. Of the `given` settings it reads the hash key, and those that name local files."""
    with ExitStack() as stack:
        yield Draft(stack, folder.new_draft(state), record, given, today)


@contextmanager
def existing_state(state: Path) -> Iterator[StateRecord]:
    """Lock a state that a replay has started, and give its record."""
    folder.existing_version(state)
    with folder.locked(state):
        (record := StateRecord.read(folder.existing_version(state))).check_not_live()
        yield record
