"""Adobe Analytics data feeds. The customer picks the columns, so any may be missing, and none is the login."""

from stitch_core.decode.columns import Column, texts
from stitch_core.decode.results import RejectReason
from stitch_core.decode.source import SYNTHETIC_VISITORS, Fields, Source

_UPLOADS = ("5", "7", "8", "9")
_ZERO = ("", "0")
_FROM_IP_AND_AGENT = "1"


def _refine(fields: Fields) -> None:
    fields["visitor_id"] = _joined(fields["high"], fields["low"])
    hits = zip(_joined(fields["hit_high"], fields["hit_low"]), fields.positions, strict=True)
    fields["event_id"] = [hit or position for hit, position in hits]
    fields["timestamp"] = [
        custom if custom and custom != "0" else hit for custom, hit in fields.rows("timestamp", "hit_time")
    ]
    fields.counters[SYNTHETIC_VISITORS] = _codes(fields["id_type"]).count(_FROM_IP_AND_AGENT)
    fields.reject([excluded not in _ZERO for excluded in _codes(fields["exclude"])], RejectReason.EXCLUDED)
    fields.reject([source in _UPLOADS for source in _codes(fields["hit_source"])], RejectReason.UPLOADED)
    fields.reject([perspective not in _ZERO for perspective in _codes(fields["perspective"])], RejectReason.BACKGROUND)


def _joined(highs: Column, lows: Column) -> Column:
    """Adobe's two-column ids as `high-low`. With the dash, an id of two zeros is recognised as a placeholder."""
    if highs.count(None) == len(highs):
        return highs
    halves = zip(texts(highs, int), texts(lows, int), strict=True)
    return [f"{high}-{low}" if high and low else None for high, low in halves]


def _codes(column: Column) -> list[str]:
    """A column of codes as text, or an empty list if the feed lacks the column."""
    return texts(column, int) if any(column) else []


SOURCE = Source(
    names=("adobe",),
    signatures=("post_visid_high", "visid_high"),
    paths={
        "timestamp": "post_cust_hit_time_gmt",
        "ip": "ip ipv6",
        "url": "page_url post_page_url",
        "hit_time": "hit_time_gmt",
        "high": "post_visid_high visid_high",
        "low": "post_visid_low visid_low",
        "id_type": "post_visid_type",
        "hit_high": "hitid_high",
        "hit_low": "hitid_low",
        "exclude": "exclude_hit",
        "hit_source": "hit_source",
        "perspective": "customer_perspective",
    },
    refine=_refine,
)
