"""What users store must open in every later release. If a layout changes, raise its format and write the migration."""

from hashlib import blake2b

from stitch_core.clicks.batch import CLICK
from stitch_core.features.tokens import Kind
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import LOGIN, SIGHTING
from stitch_core.model import model
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from streams.formats import wire


def test_the_layouts_of_tables_and_messages_belong_to_their_format():
    stages = (
        ProfileStage(Settings()),
        MatchStage(model.LOGINS_ONLY, Settings()),
        GraphStage(model.LOGINS_ONLY, Settings(), ""),
    )
    layouts = [
        (name, table.rows.dtype.descr, table.items.heap.dtype.descr)
        for stage in stages
        for name, table in stage.tables.items()
    ]
    layouts += [CLICK.descr, LOGIN.descr, SIGHTING.descr, [(kind.name, kind.value) for kind in Kind]]
    assert (wire.FORMAT, blake2b(repr(layouts).encode(), digest_size=8).hexdigest()) == (2, "91555b0229861a6a")
