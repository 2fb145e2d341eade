"""Writes spellings.msgpack.z with the code of release 0.1.0, which stored ids as they were sent.

Run it as make_stages.py says.
"""

import zlib
from pathlib import Path

from msgspec import msgpack
from stitch_core.clock import census
from streams.live import wire
from streams.live.segments import Segments

from stitch_core.graph.view import snapshot
from tests.support.clicks import CAFE, HOME, TODAY, click, decoded, passers
from tests.support.operated import Operated
from tests.support.stages import Running

assert wire.FORMAT == 1, "this must run on the release's code"


class Logged(Running):
    def __init__(self, make):
        super().__init__(make)
        self.log, self.changelog = Segments(self.stage.tables), []
        self.log.load(range(0), [])

    def step(self, messages):
        outputs = super().step(messages)
        self.changelog += self.log.take_changes().values()
        return outputs


site = Operated(partitions=2, host=Logged)
site.send(
    *passers(0),
    click("ann-phone", user_id="Ann@Example.com"),
    click("ann-laptop", user_id="Ann@Example.com"),
    click("bob-phone", user_id="812"),
    click("bob-laptop", user_id="812.0"),
    click("bob-tablet", user_id="812"),
    click("bob-tablet", minute=700, user_id="812.0"),
    click("stranger-1", user_id="<null>"),
    click("stranger-2", user_id="<null>"),
    click("cy-phone", user_id="<null>"),
    click("cy-phone", minute=700, user_id="cy"),
    click("cookie-1", user_id="cookie-1"),
    click("cookie-1", minute=700, user_id="cy"),
    click('"di-phone"', user_id="di"),
    click("di-laptop", user_id="di"),
    click('"home-1"', ip=HOME),
    click('"home-2"', ip=HOME),
    click('"twice"', user_id="di"),
    click("twice"),
    click('"refuser"', ip=CAFE, consent=False),
    click("cafe", ip=CAFE),
    click('"linked"'),
    click("partner"),
    click('"gone"'),
    click("eve-phone", user_id="Eve@Example.com"),
)
site.declare('"linked"', "partner", same=True)
site.forget(['"gone"'], ["Eve@Example.com"])
waiting = decoded([click('"ann-tablet"', user_id="ANN@example.com"), click("stranger-3", user_id="AnonymousUser")])
stored = {
    "changelogs": [host.changelog for host in (*site.profiles, *site.matches, site.graph)],
    "events": site.events,
    "visits": list(site.visits.items()),
    "waiting": [wire.pack_messages([census(waiting, TODAY), part]) for part in waiting.split(2)],
    "graph.bin": wire.pack(snapshot(site.graph.stage)),
}
Path(__file__).with_name("spellings.msgpack.z").write_bytes(zlib.compress(msgpack.encode(stored), 9))
