"""Rebuilds the model that ships in the package: `make model`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.learn.train import FAST, train
from stitch_core.learn.windows import Window, windows_of
from stitch_core.settings import Settings
from stitch_core.simulate import Site, random_site, simulate
from streams.commands.simulate import write
from streams.commands.train import describe
from streams.logs import open_logs, today
from streams.models import save_model

SITE_COUNT = 70
PEOPLE = (40, 150, 500, 1500, 4000)
DAYS = (3, 7, 14, 14, 21, 30)
# It is used on sites that nobody has measured, so it aims above the 0.9 that a site's own model does.
MIN_PRECISION = 0.92
PLAN = replace(FAST, effort=FAST.effort._replace(trees=200, depth=5, leaves=24, features=56))


def _site(seed: int) -> Site:
    # It learns from logins like any other model. On these sites everyone has an account, so that there are many.
    site = replace(random_site(seed), accounts=1.0, sign_ins=0.7)
    # One person in private windows has thousands of pairs, which would teach that any crowd of short cookies is one.
    site = replace(site, private_windows=site.private_windows / 4)
    if seed % 7:
        return site
    # The worst case for trust: like phones behind a few addresses, on pages so many that strangers share rare ones.
    crowded = replace(site, cities=1, carrier_addresses=1, wifi=0.1, phones=1.0, apple=0.9, visits_a_day=0.15)
    return replace(crowded, has_ip=True, has_url=True, positions="geoip", categories=1000, items=100_000, loyalty=0.2)


def site_windows(seed: int) -> list[Window]:
    with TemporaryDirectory() as folder:
        write(simulate(_site(seed), PEOPLE[seed % len(PEOPLE)], DAYS[seed % len(DAYS)], seed), Path(folder))
        with open_logs([Path(folder, "clicks.jsonl.gz")], Settings()) as log:
            return windows_of(log, Settings(), today())


def main() -> None:
    windows = [window for seed in range(SITE_COUNT) for window in site_windows(seed)]
    trained = train(windows, PLAN, MIN_PRECISION, lambda _: None)
    save_model(trained.model, Path(__file__).with_name("default-model.json"))
    print(describe(trained, MIN_PRECISION))


if __name__ == "__main__":
    main()
