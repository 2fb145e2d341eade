"""Snowplow's enriched events: the TSV of its topics, and JSON or tables with the same names."""

from operator import itemgetter

from stitch_core.decode.columns import HEARTBEAT
from stitch_core.decode.results import Reason
from stitch_core.decode.source import Fields, LineFormat, Source
from stitch_core.decode.sources.shared import drop_country_points

_WIDTH = 131
_TSV_COLUMNS = {
    "collector_tstamp": 3,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "user_ipaddress": 13,
    "user_fingerprint": 14,
    "domain_userid": 15,
    "network_userid": 17,
    "geo_country": 18,
    "geo_city": 20,
    "geo_latitude": 22,
    "geo_longitude": 23,
    "page_url": 29,
    "contexts": 52,
    "unstruct_event": 58,
    "useragent": 77,
    "derived_contexts": 122,
    "domain_sessionid": 123,
    "derived_tstamp": 124,
    "true_tstamp": 130,
}
_pick = itemgetter(*_TSV_COLUMNS.values())


def _split(line: str) -> tuple[str, ...] | Reason | None:
    cells = line.split("\t", _WIDTH)
    if len(cells) == _WIDTH:
        return tuple(_pick(cells))
    return Reason.NOT_SNOWPLOW if len(cells) > _TSV_COLUMNS["domain_userid"] else None


def _refine(fields: Fields) -> None:
    drop_country_points(fields)
    if "page_ping" in fields["event"]:
        fields.clear(["url"], [event == "page_ping" for event in fields["event"]])
        # A heartbeat may be the only event to carry a login. Without one it is nobody's, so it prolongs no visit.
        idle = [event == "page_ping" and not user for event, user in fields.rows("event", "user_id")]
        fields.clear(["visitor_id"], idle, to=HEARTBEAT)


SOURCE = Source(
    names=("snowplow",),
    marks=("domain_userid", "network_userid", "collector_tstamp", "derived_tstamp"),
    paths={
        "timestamp": "derived_tstamp collector_tstamp",
        "visitor_id": "domain_userid network_userid",
        "ip": "user_ipaddress",
        "user_agent": "useragent",
        "lat": "geo_latitude",
        "lon": "geo_longitude",
        "url": "page_url",
        "event": "event event_name",
        "country": "geo_country",
        "city": "geo_city",
    },
    refine=_refine,
    line=LineFormat(tuple(_TSV_COLUMNS), _split),
)
