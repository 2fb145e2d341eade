"""Rebuilds the model that ships in the package: `make model`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.learn.boosting import Effort
from stitch_core.learn.study import scored_by
from stitch_core.learn.train import FAST, Plan, train
from stitch_core.learn.tuning import tune
from stitch_core.learn.windows import Window, windows_of
from stitch_core.settings import Settings
from stitch_core.simulate import Site, random_site, simulate
from streams.commands.simulate import write
from streams.commands.train import describe
from streams.logs import open_logs, today
from streams.models import save_model

TRAINING_SITES, TUNING_SITES = range(170), range(170, 240)
PEOPLE = (40, 150, 400, 800, 2500)
DAYS = (3, 7, 14, 14, 21, 30)
MIN_PRECISION = 0.91  # on average, with a little to spare for a site that is harder than most
PLAN = Plan(FAST.caps, Effort(trees=150, depth=5, leaves=28, learning_rate=0.15, features=72), (0.8, 0.6))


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


def site_window(seed: int) -> Window:
    with TemporaryDirectory() as folder:
        write(simulate(_site(seed), PEOPLE[seed % len(PEOPLE)], DAYS[seed % len(DAYS)], seed), Path(folder))
        with open_logs([Path(folder, "clicks.jsonl.gz")], Settings()) as log:
            return replace(windows_of(log, Settings(), today())[-1], account_share=1.0)


def main() -> None:
    trained = train([site_window(seed) for seed in TRAINING_SITES], PLAN, None, lambda _: None)
    # It will meet sites that it never saw, so its threshold is chosen on such sites.
    unseen = [scored_by(trained.model, site_window(seed)) for seed in TUNING_SITES]
    model, estimate = tune(trained.model, unseen, MIN_PRECISION)
    save_model(model, Path(__file__).with_name("default-model.json"))
    print(describe(replace(trained, model=model, estimate=estimate), MIN_PRECISION))


if __name__ == "__main__":
    main()
