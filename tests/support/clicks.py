"""Builds clicks that a reader can follow by hand."""

import json

from stitch_core.decode.decoder import Decoder
from stitch_core.settings import InputSettings

FIRST_DAY = 20_458  # 2026-01-05
TODAY = FIRST_DAY + 2000
HOME, CAFE, OFFICE = "81.2.69.10", "82.3.70.20", "83.4.71.30"
# Three cities, which fall in shards 0, 1 and 2 of 3.
CITIES = [{"lat": lat, "lon": 10.25} for lat in (36.25, 40.25, 46.25)]


def click(visitor, day=0, minute=600, **fields):
    """A record, `day` days after FIRST_DAY."""
    return {"timestamp": (FIRST_DAY + day) * 86_400 + round(minute * 60), "visitor_id": visitor, **fields}


def passers(day, count=10, minute=60):
    """Enough visitors to move the clock and the window to `day`, with nothing that could link them."""
    return [click(f"passer-{number}", day, minute) for number in range(count)]


def address(number):
    return f"84.{number // 250 + 1}.{number % 250 + 1}.7"


def lines(records):
    return [json.dumps(record).encode() for record in records]


def decoded(records):
    found = Decoder(InputSettings(trust_aliases=True)).decode(lines(records))
    assert not found.rejects
    return found.clicks


def write_log(path, records):
    path.write_bytes(b"".join(line + b"\n" for line in lines(records)))
    return path
