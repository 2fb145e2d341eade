import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from stitch_core.simulate import SITES, simulate
from streams.cli.main import main
from tests.support.clicks import write_log
from tests.support.models import ip_model

MARKUP = '"><img src=x onerror=alert(1)>'


class Shop(NamedTuple):
    folder: Path
    clicks: list[dict]
    findings: dict


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """One backtest of a simulated shop, in which every visitor id and the second model's name hold markup."""
    site = replace(SITES["shop"], accounts=0.8, sign_ins=0.5)  # many logins, so that a small log has enough
    folder, traffic = tmp_path_factory.mktemp("shop"), simulate(site, 2000, 8, seed=1)
    clicks = [json.loads(line) for line in b"".join(traffic.chunks()).splitlines()]
    clicks = [each | {"visitor_id": MARKUP + each["visitor_id"]} for each in clicks]
    log = write_log(folder / "clicks.jsonl", clicks)
    traffic.truth.with_columns(visitor_id=MARKUP + pl.col("visitor_id")).write_csv(folder / "truth.csv")
    (rule := folder / "<b>rule.json").write_bytes(ip_model(cap=8).encode())
    options = ["--fast", "--min-precision", 0.5, "--folds", 2, "--truth", folder / "truth.csv", "--compare", rule]
    assert main([*map(str, ["backtest", log, "--out", folder, *options])]) == 0
    return Shop(folder, clicks, json.loads((folder / "backtest.json").read_bytes()))
