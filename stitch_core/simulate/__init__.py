"""Simulated click streams, with the truth of who made each cookie.

A `Site` holds the rates, and `presets` has ready-made ones. `traffic.simulate` then draws each of these from those
before it, as columns: cities (`geography`), `people`, their `browsers`, their `visits`, each visit's cookie
(`cookies`), connection (`networks`) and position (`positions`), and each click's page (`pages`). `audience` runs these
steps, and `crawlers` adds the clicks that no person makes. Both give an `activity`.

All randomness comes from one `Dice`, so the same seed gives the same traffic. Adding or reordering a draw from
`Dice.rng` changes all that is drawn after it.
"""

from stitch_core.simulate.presets import SITES, random_site
from stitch_core.simulate.site import Site
from stitch_core.simulate.traffic import Traffic, simulate

__all__ = ["SITES", "Site", "Traffic", "random_site", "simulate"]
