"""Quix Streams with its defaults: at least once, RocksDB, a changelog, and a commit every 5 s."""

from pathlib import Path

from quixstreams import Application, State

from benchmarks.meter import Cost
from benchmarks.peers.visitors import Json, Visitors


def consume(broker: str, topic: str, records: int, group: str, folder: Path) -> tuple[Cost, int]:
    """The cost up to the last commit, and the number of visits."""
    visitors = Visitors()

    def update(click: Json, state: State[str, Json]) -> None:
        state.set("visitor", visitors.fold(state.get("visitor"), click))

    app = Application(broker, consumer_group=group, auto_offset_reset="earliest", state_dir=folder, loglevel="ERROR")
    app.dataframe(app.topic(topic)).group_by(visitors.key, name="visitor").update(update, stateful=True)
    app.run(count=records, timeout=60, collect=False)
    assert visitors.meter
    return visitors.meter.read(), visitors.visits
