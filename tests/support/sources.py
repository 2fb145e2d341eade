"""A canonical click, written as each source would write it."""

import json
from datetime import datetime


def _present(fields):
    return {name: value for name, value in fields.items() if value is not None}


def segment(click, **more):
    context = {
        "ip": click.get("ip"),
        "userAgent": click.get("user_agent"),
        "page": {"url": click.get("url")},
        "location": {"latitude": click.get("lat"), "longitude": click.get("lon")},
    }
    ids = {"anonymousId": click.get("visitor_id"), "userId": click.get("user_id")}
    return {
        "type": "page",
        "messageId": click.get("event_id"),
        "timestamp": click["timestamp"],
        **ids,
        "context": context,
    } | more


def posthog(click, **properties):
    names = {
        "$device_id": "visitor_id",
        "$user_id": "user_id",
        "$ip": "ip",
        "$raw_user_agent": "user_agent",
        "$geoip_latitude": "lat",
        "$geoip_longitude": "lon",
        "$current_url": "url",
    }
    return {
        "uuid": click.get("event_id"),
        "event": "$pageview",
        "distinct_id": click.get("user_id") or click["visitor_id"],
        "timestamp": click["timestamp"],
        "properties": _present({name: click.get(field) for name, field in names.items()}) | properties,
    }


_SNOWPLOW = {
    "event_id": ("event_id", 6),
    "user_id": ("user_id", 12),
    "ip": ("user_ipaddress", 13),
    "visitor_id": ("domain_userid", 15),
    "lat": ("geo_latitude", 22),
    "lon": ("geo_longitude", 23),
    "url": ("page_url", 29),
    "user_agent": ("useragent", 77),
    "timestamp": ("derived_tstamp", 124),
}


def snowplow(click, **more):
    return _present({name: click.get(field) for field, (name, _) in _SNOWPLOW.items()}) | {"event": "page_view"} | more


def snowplow_tsv(click):
    cells = ["shop", "web", "", "2020-01-01 00:00:00.000", "", "page_view", *[""] * 125]
    cells[52] = '{"data":[{"note":"5\\" screen"}]}'
    for field, (_, at) in _SNOWPLOW.items():
        cells[at] = str(click.get(field) or "")
    return "\t".join(cells)


def ga4(click, **more):
    return {
        "event_timestamp": str(round(datetime.fromisoformat(click["timestamp"]).timestamp() * 1e6)),
        "event_name": "page_view",
        "user_pseudo_id": click["visitor_id"],
        "user_id": click.get("user_id"),
        "event_params": [
            {"key": "ga_session_id", "value": {"string_value": None, "int_value": "7"}},
            {"key": "page_location", "value": {"string_value": click.get("url")}},
        ],
    } | more


def log_line(click, tail="", status=200):
    time = datetime.fromisoformat(click["timestamp"]).strftime("%d/%b/%Y:%H:%M:%S %z")
    request = f'"GET {click.get("url") or "/"} HTTP/1.1" {status} 512 "-" "{click.get("user_agent") or "-"}"'
    return f"{click.get('ip') or '-'} - {click.get('user_id') or '-'} [{time}] {request}{tail}"


def encoded(record):
    return (record if isinstance(record, str) else json.dumps(record)).encode()
