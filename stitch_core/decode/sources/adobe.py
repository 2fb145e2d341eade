"""Adobe Analytics data feeds. The customer picks the columns, so any may be missing, and none is the login."""

from stitch_core.decode.columns import texts
from stitch_core.decode.results import Reason
from stitch_core.decode.source import MADE_VISITORS, Fields, Source

_UPLOADS = ("5", "7", "8", "9")
_ZERO = ("", "0")
_FROM_IP_AND_AGENT = "1"


def _refine(fields: Fields) -> None:
    for name in ("high", "low", "hit_high", "hit_low", "exclude", "hit_source", "perspective", "id_type"):
        fields[name] = texts(fields[name], int)
    # With a dash, two zero halves are a placeholder.
    fields["visitor_id"] = [f"{high}-{low}" if high and low else None for high, low in fields.rows("high", "low")]
    fields["event_id"] = [
        f"{high}-{low}" if high else position
        for (high, low), position in zip(fields.rows("hit_high", "hit_low"), fields.positions, strict=True)
    ]
    fields["timestamp"] = [hit if own in (None, "0", 0) else own for own, hit in fields.rows("timestamp", "hit_time")]
    fields.seen[MADE_VISITORS] = fields["id_type"].count(_FROM_IP_AND_AGENT)
    fields.reject([excluded not in _ZERO for excluded in fields["exclude"]], Reason.EXCLUDED)
    fields.reject([source in _UPLOADS for source in fields["hit_source"]], Reason.UPLOADED)
    fields.reject([perspective not in _ZERO for perspective in fields["perspective"]], Reason.BACKGROUND)


SOURCE = Source(
    names=("adobe",),
    marks=("post_visid_high", "visid_high"),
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
