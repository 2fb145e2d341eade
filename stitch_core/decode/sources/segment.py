"""Segment and RudderStack: calls, batches of calls, and their warehouse tables."""

from stitch_core.decode.record_table import ANY_KEY
from stitch_core.decode.source import ENVELOPE, Fields, Source
from stitch_core.decode.sources.categories import read_consent
from stitch_core.decode.sources.shared import correct_clock

_CLIENTS = ("web", "browser", "mobile", "client")
_NO_VIEWS = ("identify", "alias", "group")


def _context(path: str) -> str:
    return f"context.{path} {ENVELOPE}.context.{path}"


def _refine(fields: Fields) -> None:
    if any(fields["batch_received"]):
        # In a batch as it was sent, `timestamp` is on the device's clock. A server that corrects it also
        # gives the call an `originalTimestamp` or its own `receivedAt`.
        uncorrected_received = [
            None if received or original else at
            for at, received, original in fields.rows("batch_received", "own_received", "original")
        ]
        fields["timestamp"] = correct_clock(fields["timestamp"], fields["sent"], uncorrected_received)
    read_consent(fields)
    if not all(fields["timestamp"]):
        derived = correct_clock(fields["original"], fields["sent"], fields["received"])
        choices = zip(fields["timestamp"], derived, fields["received"], fields["sent"], strict=True)
        fields["timestamp"] = [next(filter(None, times), None) for times in choices]
    # An alias's previous id may be a login. It is read as a visitor id, so that it cannot join two accounts.
    fields["visitor_id"] = [
        previous if kind == "alias" and not visitor and previous != user else visitor
        for kind, visitor, previous, user in fields.rows("type", "visitor_id", "previous", "user_id")
    ]
    # `request_ip` is the visitor's only if a browser or an app made the call, and not the site's server.
    fields["ip"] = [
        ip or (request_ip if channel in _CLIENTS or (agent and not channel) else None)
        for ip, request_ip, channel, agent in fields.rows("ip", "request_ip", "channel", "user_agent")
    ]
    fields["url"] = [
        None if kind in _NO_VIEWS else url or (name if kind == "screen" else None)
        for kind, url, name in fields.rows("type", "url", "name")
    ]
    if any(fields["point"]):
        for half, name in enumerate(("lat", "lon")):
            fields[name] = [
                _coordinate(point, half) if value is None else value for value, point in fields.rows(name, "point")
            ]


def _coordinate(point: object, half: int) -> str | None:
    """The latitude (`half` 0) or the longitude (`half` 1) of a text such as `52.5,13.4`."""
    return point[:100].partition(",")[2 * half] if isinstance(point, str) else None


SOURCE = Source(
    names=("segment", "rudderstack"),
    signatures=("anonymousId", "previousId", "userId messageId", "userId context", f"userId {ENVELOPE}"),
    paths={
        "event_id": "messageId id",
        "timestamp": "timestamp",
        "visitor_id": "anonymousId",
        "user_id": "userId",
        "ip": _context("ip"),
        "user_agent": _context("userAgent"),
        "lat": _context("location.latitude"),
        "lon": _context("location.longitude"),
        "url": f"context.page.url properties.url {ENVELOPE}.context.page.url",
        "type": "type",
        "name": "name properties.name",
        "channel": "channel",
        "previous": "previousId",
        "request_ip": f"request_ip {ENVELOPE}.request_ip",
        "point": _context("geo.location"),
        "original": "originalTimestamp",
        "sent": f"sentAt {ENVELOPE}.sentAt",
        "received": f"receivedAt {ENVELOPE}.receivedAt",
        "own_received": "receivedAt",
        "batch_received": f"{ENVELOPE}.receivedAt",
        "preferences": _context(f"consent.categoryPreferences{ANY_KEY}"),
        "allowed": _context("consentManagement.allowedConsentIds"),
        "denied": _context("consentManagement.deniedConsentIds"),
    },
    refine=_refine,
)
