"""One module a source. To add one, write its `Source` and list it here."""

from stitch_core.decode.sources import access_log, adobe, canonical, ga4, posthog, segment, snowplow

# A record belongs to the first whose marks it has.
SOURCES = tuple(module.SOURCE for module in (canonical, snowplow, ga4, adobe, segment, posthog, access_log))
