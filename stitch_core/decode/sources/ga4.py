"""Google Analytics 4's BigQuery export. It has no IP, user agent or position."""

from stitch_core.decode.hashes import text_hash
from stitch_core.decode.source import Fields, Source

# There is no event id, and events sent together share their time. These tell them apart.
_DETAILS = (
    *("event_name", "event_params", "items", "event_bundle_sequence_id"),
    *("batch_page_id", "batch_ordering_id", "batch_event_index"),
)


def _refine(fields: Fields) -> None:
    fields["event_id"] = [text_hash(repr(details)) for details in fields.rows(*_DETAILS)]
    fields.clear(["consent"], [consent == "Unset" for consent in fields["consent"]])


SOURCE = Source(
    names=("ga4",),
    marks=("user_pseudo_id", "event_timestamp event_params"),
    paths={
        "timestamp": "event_timestamp",
        "visitor_id": "user_pseudo_id",
        "url": "event_params.page_location.string_value page_location event_params.firebase_screen.string_value",
        "consent": "privacy_info.analytics_storage",
        **{name: name for name in _DETAILS},
    },
    refine=_refine,
)
