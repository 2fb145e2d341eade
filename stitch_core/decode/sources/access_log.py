"""nginx's and Apache's combined log, with any fields after the user agent, and nginx's JSON logs."""

import re
from functools import lru_cache

from stitch_core.clicks.hashes import id_hash
from stitch_core.decode.columns import texts
from stitch_core.decode.fields import ips
from stitch_core.decode.fields.dates import MONTHS
from stitch_core.decode.source import SYNTHETIC_VISITORS, Fields, Source
from stitch_core.decode.sources.log_line import LINE

_ASSET = re.compile(
    r"[^?]*+(?:(?<=\.js)|(?<=\.(?:css|mjs|map|png|jpg|gif|svg|ico|otf|ttf|eot))|(?<=\.(?:jpeg|webp|avif|woff))"
    r"|(?<=\.woff2))",
    re.IGNORECASE,
)
_ABSENT = ("-", '""')
# The HTTP statuses that come only after a password was checked. A redirect or an error may be sent before that.
_SERVED = re.compile(r"2\d\d|304")
COOKIES = "cookies from an extra field"
UNCHECKED, NOT_SERVED = "user_id: unchecked HTTP user", "user_id: request not served"


def _refine(fields: Fields) -> None:
    for name in ("user_id", "http_user", "user_agent", "visitor_id", "forwarded"):
        if any(fields[name]):
            fields[name] = [None if value in _ABSENT else value for value in fields[name]]
    # nginx logs any name that a client sends, also where it asks for none. Apache logs only those that it checked.
    if fields.settings.source == "apache":
        fields["user_id"] = [login or name for login, name in fields.rows("user_id", "http_user")]
    # Two requests can give the same line, so the line number stands in for a missing id and keeps both.
    fields["event_id"] = [
        event_id or position for event_id, position in zip(fields["event_id"], fields.positions, strict=True)
    ]
    fields["timestamp"] = [_iso_day(time[:12]) + time[12:] for time in texts(fields["timestamp"], int)]
    if any(fields["forwarded"]):
        fields["ip"] = [f"{hops}, {peer}" if hops else peer for hops, peer in fields.rows("forwarded", "ip")]
    if any(fields["request"]):
        fields["url"] = [
            url or _target(line) for url, line in zip(fields["url"], texts(fields["request"]), strict=True)
        ]
    fields.clear(["url"], map(_ASSET.match, texts(fields["url"])), counted_as="url: asset")

    cookies = fields["visitor_id"]
    with_cookie = sum(map(bool, cookies))
    fields.counters.update({SYNTHETIC_VISITORS: len(cookies) - with_cookie, COOKIES: with_cookie})
    if with_cookie < len(cookies):
        reader, hop = ips.reader(fields.settings), fields.settings.client_hop
        addresses = ips.hop_from_right(fields["ip"], hop) if hop else texts(fields["ip"])
        rows = zip(cookies, addresses, texts(fields["user_agent"]), strict=True)
        fields["visitor_id"] = [
            cookie or _synthetic_visitor(reader, ip[-200:], agent[:1000]) for cookie, ip, agent in rows
        ]


def _drop_unverified_logins(fields: Fields) -> None:
    """Keep an HTTP user as the login only if the request was served: a server also logs a name that it refuses."""
    if not any(fields["http_user"]):
        return
    rows = list(zip(fields["http_user"], fields["user_id"], texts(fields["status"], int), strict=True))
    fields.ignored[UNCHECKED] = [row for row, (name, login, _) in enumerate(rows) if name and not login]
    refused = [name and login == name and not _SERVED.fullmatch(status) for name, login, status in rows]
    fields.clear(["user_id"], refused, counted_as=NOT_SERVED)


def _target(request: str) -> str | None:
    parts = request.split(" ", 2)
    return parts[1] if len(parts) > 1 else None


@lru_cache(maxsize=1024)
def _iso_day(start: str) -> str:
    """`17/May/2015:` as `2015-05-17T`. The start of any other kind of time stays as it is."""
    return f"{start[7:11]}-{MONTHS.get(start[3:6].lower())}-{start[:2]}T" if start[11:] == ":" else start


@lru_cache(maxsize=16_384)
def _synthetic_visitor(reader: ips.AddressReader, hops: str, agent: str) -> str:
    """A visitor id for a line without a cookie: a hash of address and agent, since the feed must show no address."""
    return f"synthetic-{id_hash(f'{reader.client_address(hops) or hops} {agent}'):016x}"


SOURCE = Source(
    names=("combined", "nginx", "apache"),
    signatures=("remote_addr",),
    paths={
        "event_id": "request_id",
        "timestamp": "time_local time_iso8601 msec time",
        "visitor_id": "cookie_uid",
        "ip": "remote_addr",
        "user_agent": "http_user_agent",
        "url": "request_uri",
        "request": "request",
        "http_user": "remote_user",
        "status": "status",
        "forwarded": "http_x_forwarded_for",
    },
    refine=_refine,
    line=LINE,
    final_check=_drop_unverified_logins,
)
