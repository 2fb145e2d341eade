"""A model of format 1 opens, and finds what it found."""

import random
import subprocess
from hashlib import blake2b
from pathlib import Path

import pytest

from stitch_core.model.model import decode_model
from tests.support.clicks import address, click, decoded
from tests.support.site import MemoryLog, Site

AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 "
    "Version/18.6 Mobile/15E148 Safari/604.1",
)


def households():
    """Sixty homes, in each of which four cookies come and go."""
    rng = random.Random(0)
    for number in range(240):
        home, start = number // 4, rng.randrange(8)
        seen = {"user_agent": rng.choice(AGENTS), "lat": 40 + home % 7, "lon": -80 - home % 5}
        for _ in range(rng.randrange(1, 12)):
            page = rng.choice([f"d{home % 9}/c{home}/i{rng.randrange(6)}", f"d0/c{rng.randrange(9)}/i1"])
            ip = address(home if rng.random() < 0.8 else 100 + rng.randrange(3))
            day, minute = start + rng.randrange(2), rng.randrange(1440)
            yield click(f"v{number}", day, minute, ip=ip, url=f"https://shop.example/{page}", **seen)


def test_the_released_default_model_keeps_its_fingerprint_and_its_groups():
    shown = subprocess.run(
        ["git", "show", "397c99d:streams/default-model.json"], cwd=Path(__file__).parent, capture_output=True
    )
    if shown.returncode:
        pytest.skip("this checkout has no history")
    model = decode_model(shown.stdout, "the released default")
    site = Site(model)
    site.replay(MemoryLog(decoded(list(households()))), 86_400)
    found = (model.fingerprint(), len(site.groups), blake2b(repr(site.groups).encode(), digest_size=4).hexdigest())
    assert found == ("ee265eb7", 60, "87a56cae")  # as that release gave them
