"""Rebuilds the model that ships in the package: `make model`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.learn.train import CAPS, train
from stitch_core.learn.windows import Window, windows_of
from stitch_core.settings import Settings
from stitch_core.simulate import random_site, simulate
from streams.commands.simulate import write
from streams.commands.train import describe
from streams.logs import open_logs, today
from streams.models import save_model

SITE_COUNT = 60
PEOPLE = (40, 150, 500, 1500, 4000)
DAYS = (3, 7, 14, 14, 21, 30)
# It is used on sites that nobody has measured, so it aims well above the 0.9 that a site's own model does.
MIN_PRECISION = 0.96


def site_windows(seed: int) -> list[Window]:
    # It learns from logins like any other model. On these sites everyone has an account, so that there are many.
    site = replace(random_site(seed), accounts=1.0, sign_ins=0.5)
    with TemporaryDirectory() as folder:
        write(simulate(site, PEOPLE[seed % len(PEOPLE)], DAYS[seed % len(DAYS)], seed), Path(folder))
        with open_logs([Path(folder, "clicks.jsonl.gz")], Settings()) as log:
            return windows_of(log, Settings(), today(), CAPS)


def main() -> None:
    windows = [window for seed in range(SITE_COUNT) for window in site_windows(seed)]
    trained = train(windows, MIN_PRECISION, lambda _: None)
    save_model(trained.model, Path(__file__).with_name("default-model.json"))
    print(describe(trained, MIN_PRECISION))


if __name__ == "__main__":
    main()
