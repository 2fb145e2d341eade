"""The settings by which `publish` reads logs for a site. No worker maps a converted record again, so these decide."""

import shlex
from dataclasses import fields, replace

from stitch_core.decode.record_table import fold
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.site.record import Site


def history_settings(site: Site, given: InputSettings) -> InputSettings:
    """The site's, but for those that `given` has at another value than the default. `--map` goes field by field."""
    stored = site.settings({})
    category = stored.consent_category
    if category and fold(given.consent_category or category) != fold(category):
        raise StitchError(
            f"--consent-category is {given.consent_category!r}, but this site runs with {category!r}, whose refusals "
            "would be missed. Leave it unset. If these logs have that consent elsewhere, give --map consent=PATH."
        )
    chosen = {
        it.name: getattr(stored if getattr(given, it.name) == it.default else given, it.name)
        for it in fields(InputSettings)
    }
    inherited_map = tuple(entry for entry in stored.field_map if entry[0] not in dict(given.field_map))
    return replace(InputSettings(**chosen), field_map=given.field_map + inherited_map)


def describe_inherited(settings: InputSettings, given: InputSettings) -> str:
    """A sentence on what `settings` took from the site. Empty if nothing."""
    flags = [f"--map {shlex.quote(f'{name}={path}')}" for name, path in settings.field_map[len(given.field_map) :]]
    flags += [
        f"--{it.metadata['name']}"
        for it in fields(InputSettings)
        if it.name != "field_map" and getattr(settings, it.name) != getattr(given, it.name)
    ]
    return f"The logs were read with the site's {', '.join(flags)}." if flags else ""
