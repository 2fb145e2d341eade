from dataclasses import replace

import pytest

from stitch_core.decode import decode
from stitch_core.evaluate.backtest.estimates import weights_of
from stitch_core.evaluate.backtest.headcount import headcount
from stitch_core.evaluate.backtest.roster import roster_of
from stitch_core.evaluate.backtest.runs import Replayer
from stitch_core.learn.windows import windows_of
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from streams.models.files import load_model
from tests.support.clicks import TODAY
from tests.support.site import MemoryLog


def test_the_true_number_of_people_is_in_the_interval_and_on_the_page(shop):
    people = shop.findings["audience"]["people"]
    assert people["low"] < 2000 < people["high"] < shop.findings["by_logins"]["identities"]
    assert f"about {people['value']:,} people" in (shop.folder / "report.html").read_text()


def test_bots_without_cookies_are_no_people():
    traffic = simulate(replace(SITES["shop"], bot_clicks=0.3, bot_addresses=20), 1500, 10, seed=2)
    log, settings = MemoryLog(decode(traffic.lines().splitlines()).clicks), Settings()
    roster = roster_of(log, settings, TODAY).with_bots(windows_of(log, settings, TODAY))
    run = Replayer(log, roster, settings, TODAY, None).run(load_model("default"), roster.accounts != 0, timed=False)
    assert roster.bots.sum() > 5000
    assert headcount(roster, weights_of(roster, [run])).value == pytest.approx(1500, rel=0.25)
