"""Tables from the fragments that release 0.1.0 wrote to a changelog, by the way that a worker converts them."""

import tempfile
from contextlib import closing
from pathlib import Path

from stitch_core.graph.view import GraphView
from streams.storage import segments
from streams.storage.database import Database
from streams.storage.record_buffer import RecordBuffer
from streams.storage.stored_tables import StoredTables
from streams.worker.replica import prepare_view
from tests.support.disks import everything, like


def released_patches(stage, fragments, tables, only_some=False):
    """All that each of a new stage's `tables` holds once it is opened on the converted changelog."""
    opened = {name: like(table) for name, table in tables.items()}
    for name, table in tables.items():
        opened[name].load(everything(table))
    with tempfile.TemporaryDirectory() as folder, closing(Database(Path(folder), "", "")) as database:
        database.write({segments.key_of(number): fragment for number, fragment in enumerate(fragments)})
        segments.convert(database, stage, range(len(fragments)))
        StoredTables(RecordBuffer(database), opened, only_some=only_some)
    return {name: everything(table) for name, table in opened.items()}


def load_released(stage, fragments, tables):
    """Fill a new stage's tables, which then need no disk."""
    for name, patch in released_patches(stage, fragments, tables).items():
        tables[name].load(patch)


def released_view(fragments):
    view = GraphView()
    view.load(released_patches("graph", fragments, view.tables, only_some=True))
    assert prepare_view(view, is_snapshot=True)
    return view
