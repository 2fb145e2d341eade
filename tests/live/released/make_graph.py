"""Writes graph.msgpack.z with the code of release 0.1.0: a graph in mid-rollout, with a placeholder in an old spelling.

Run it as make_stages.py says.
"""

import zlib
from pathlib import Path

from msgspec import msgpack
from streams.live import wire
from streams.live.segments import Segments

from stitch_core.messages import Adopt
from tests.support.clicks import address, click, passers
from tests.support.models import ip_model
from tests.support.operated import Operated

assert wire.FORMAT == 1, "this must run on the release's code"

site = Operated(ip_model(cap=2), partitions=2)
log = Segments(site.graph.stage.tables)
log.load(range(0), [])
site.send(
    *passers(0),
    *(click(f"guest-{number}", minute=number, user_id="Guest@Example.com") for number in range(120)),
    *(click(f"{name}-{home}", ip=address(home)) for home in range(6) for name in "abc"),
)
first, second = (host.step([Adopt(ip_model(cap=3).encode().decode())]) for host in site.matches)
site.tell(first)
assert not site.groups and len(site.graph.stage.tables["waiting"])
stored = {"changelog": list(log.take_changes().values()), "events": site.events, "waiting": wire.pack_messages(second)}
Path(__file__).with_name("graph.msgpack.z").write_bytes(zlib.compress(msgpack.encode(stored), 9))
