"""Simulated click streams, with the truth of who made each cookie."""

from stitch_core.simulate.presets import SITES, random_site
from stitch_core.simulate.site import Site
from stitch_core.simulate.traffic import Traffic, simulate

__all__ = ["SITES", "Site", "Traffic", "random_site", "simulate"]
