"""The settings with which `publish` reads logs for a site.

`publish` converts records to canonical clicks and no worker maps them again, so it must apply the site's settings.
"""

import shlex
from dataclasses import fields, replace

from stitch_core.decode.record_table import fold
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.site.record import SiteRecord


def history_settings(site: SiteRecord, given: InputSettings) -> InputSettings:
    """Return the site's settings, overridden by those in `given` that differ from their defaults.

    `--map` is overridden field by field.
    """
    stored = site.settings({})
    category = stored.consent_category
    if category and fold(given.consent_category or category) != fold(category):
        raise StitchError(
            f"--consent-category is {given.consent_category!r}, but this site runs with {category!r}, whose refusals "
            "would be missed. Leave it unset. If these logs have that consent elsewhere, give --map consent=PATH."
        )
    chosen = {
        field.name: getattr(stored if getattr(given, field.name) == field.default else given, field.name)
        for field in fields(InputSettings)
    }
    inherited_map = tuple(entry for entry in stored.field_map if entry[0] not in dict(given.field_map))
    return replace(InputSettings(**chosen), field_map=given.field_map + inherited_map)


def describe_inherited(settings: InputSettings, given: InputSettings) -> str:
    """Return a sentence that lists what `settings` took from the site, or "" if it took nothing."""
    flags = [f"--map {shlex.quote(f'{name}={path}')}" for name, path in settings.field_map[len(given.field_map) :]]
    flags += [
        f"--{field.metadata['name']}"
        for field in fields(InputSettings)
        if field.name != "field_map" and getattr(settings, field.name) != getattr(given, field.name)
    ]
    return f"The logs were read with the site's {', '.join(flags)}." if flags else ""
