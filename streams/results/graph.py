"""The graph as a replay left it, for `stitch lookup` and `stitch explain`."""

from pathlib import Path

import msgspec

from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.graph.view import GraphView, snapshot
from stitch_core.state.table import Patch
from streams.formats import wire
from streams.formats.migration import current_patches

NAME = "graph.bin"


def write_graph(graph: GraphStage, folder: Path) -> None:
    (folder / NAME).write_bytes(wire.pack(snapshot(graph)))


def read_graph(folder: Path) -> GraphView:
    view = GraphView()
    try:
        view.load(current_patches(wire.unpack((folder / NAME).read_bytes(), dict[str, Patch]), view.tables))
    except (FileNotFoundError, IndexError, TypeError, ValueError, StitchError, msgspec.MsgspecError):
        raise StitchError(f"{folder} has no {NAME} that this release reads. Run `stitch replay --out` on it.") from None
    return view
