"""Random streams among few visitors, addresses and accounts, so that they keep running into each other."""

import random

from stitch_core.settings import Settings
from tests.support.clicks import address, click, passers

SHORT = {"window_days": 2, "retention_days": 5, "max_login_visitors": 3}
SHORT_SETTINGS = Settings(**SHORT)


def random_steps(seed, steps=30, *, days_pass=True, consents=(False, True, True)):
    """Lists of records. When days pass, they cross several windows and retentions, and some clicks are late."""
    rng, day = random.Random(seed), 0
    for _ in range(steps):
        day += rng.choice([0, 0, 1, 1, 2]) * days_pass
        records = passers(day)
        for _ in range(rng.randrange(1, 7)):
            number, late = rng.randrange(16), rng.choice([0] * 12 + [1, 3, 8]) * days_pass
            records.append(
                click(
                    f"v{number}",
                    day - late,
                    rng.randrange(1440),
                    ip=rng.choice([address(number // 3)] * 5 + [address(rng.randrange(8)), None]),
                    user_id=rng.choice([None] * 16 + [f"account-{number // 2}"] * 2 + ["front-desk"]),
                    consent=rng.choice([*[None] * 20, *consents]),
                )
            )
        yield records + records[-1:] * rng.randrange(2)
