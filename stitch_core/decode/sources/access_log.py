"""nginx's and Apache's combined log, with any fields after the user agent, and nginx's JSON logs."""

import re
from functools import lru_cache
from typing import Any

from stitch_core.decode.columns import texts
from stitch_core.decode.fields.dates import MONTHS
from stitch_core.decode.fields.ips import client_address
from stitch_core.decode.hashes import id_hash
from stitch_core.decode.results import Reason
from stitch_core.decode.source import MADE_VISITORS, Fields, LineFormat, Source
from stitch_core.decode.sources.log_extras import QUOTED, read_extras, unescaped

_LINE = re.compile(
    r"(?:[a-zA-Z][\w.-]*+(?::\d++)? (?!- ))?"  # a virtual host
    r"([^ ,]++(?:, ?[^ ,]++)*+) \S++ ([^\[]{1,256}?) \[(\d[^\]]*+)\] "
    rf'"{QUOTED}" \S++ \S++(?: "{QUOTED}" "{QUOTED}"( .*)?)?'
)
_STAMPED = re.compile(r" \[\d\d/\w{3}/\d{4}:")
_ASSET = re.compile(r"[^?]*\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot)(?:\?|$)", re.IGNORECASE)
_NAMES = (
    *("remote_addr", "remote_user", "time_local", "request", "http_referer", "http_user_agent"),
    *("http_x_forwarded_for", "cookie_uid", "extra"),
)
_NO_EXTRAS = (None, None, None)
COOKIES = "cookies from an extra field"


def _split(line: str) -> tuple[Any, ...] | Reason | None:
    if not (match := _LINE.fullmatch(line)):
        return Reason.NOT_LOG_LINE if _STAMPED.search(line) else None
    *cells, extras = match.groups("")
    if "\\" in line:
        cells = list(map(unescaped, cells))
    return *cells, *(read_extras(extras) if extras else _NO_EXTRAS)


def _refine(fields: Fields) -> None:
    for name in ("user_id", "user_agent", "visitor_id", "forwarded"):
        fields[name] = [None if value in ("-", '""') else value for value in fields[name]]
    # Two requests can give the same line.
    fields["event_id"] = [own or position for own, position in zip(fields["event_id"], fields.positions, strict=True)]
    fields["timestamp"] = [
        f"{time[7:11]}-{MONTHS.get(time[3:6].lower())}-{time[:2]}T{time[12:]}" if time[11:12] == ":" else time
        for time in texts(fields["timestamp"], int)
    ]
    fields["ip"] = [f"{hops}, {peer}" if hops else peer for hops, peer in fields.rows("forwarded", "ip")]
    fields["url"] = [url or _target(line) for url, line in zip(fields["url"], texts(fields["request"]), strict=True)]
    fields.clear(["url"], map(_ASSET.match, texts(fields["url"])), counted_as="url: asset")

    cookies = fields["visitor_id"]
    missing = sum(not cookie for cookie in cookies)
    fields.seen.update({MADE_VISITORS: missing, COOKIES: len(cookies) - missing})
    rows = zip(cookies, texts(fields["ip"]), texts(fields["user_agent"]), strict=True)
    fields["visitor_id"] = [cookie or _made_visitor(ip[:200], agent[:1000]) for cookie, ip, agent in rows]


def _target(request: str) -> str | None:
    parts = request.split(" ", 2)
    return parts[1] if len(parts) > 1 else None


@lru_cache(maxsize=16_384)
def _made_visitor(hops: str, agent: str) -> str:
    """A hash, since the feed shows visitor ids and must hold no address."""
    return f"synthetic-{id_hash(f'{client_address(hops) or hops} {agent}'):016x}"


SOURCE = Source(
    names=("combined", "nginx", "apache"),
    marks=("remote_addr",),
    paths={
        "event_id": "request_id",
        "timestamp": "time_local time_iso8601 msec time",
        "visitor_id": "cookie_uid",
        "user_id": "remote_user",
        "ip": "remote_addr",
        "user_agent": "http_user_agent",
        "url": "request_uri",
        "request": "request",
        "forwarded": "http_x_forwarded_for",
    },
    refine=_refine,
    line=LineFormat(_NAMES, _split),
)
