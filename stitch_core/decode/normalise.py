"""Canonical columns to click rows: runs each field's normaliser, and applies the rules that span fields."""

from collections import Counter

import numpy as np

from stitch_core.base.arrays import mix
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array
from stitch_core.clicks.batch import CLICK, Clicks
from stitch_core.clicks.hashes import text_hashes
from stitch_core.decode.columns import Columns, texts
from stitch_core.decode.fields import agents, consent, dates, ids, ips, positions, times, urls
from stitch_core.decode.results import Note, RejectReason
from stitch_core.settings import InputSettings

# What each normaliser's answers give to a row, under the same names.
_ROW_FIELDS = {
    "ip": ("ip", "network"),
    "user_agent": ("agent", "browser", "version", "device", "crawler"),
    "position": ("lat", "lon"),
    "url": ("site", "section", "topic", "page"),
    "consent": ("consent",),
}
_EVIDENCE = ("ip", "network", "lat", "lon", "site", "section", "topic", "page")
_TIME_FAULTS = {
    times.ABSENT: RejectReason.NO_TIME,
    times.UNREADABLE: RejectReason.BAD_TIME,
    dates.AMBIGUOUS: RejectReason.AMBIGUOUS_DATE,
}
# By a visitor id's note: whether its click is kept, as nobody's.
_IS_NOBODY = np.array([note in (Note.PLACEHOLDER, Note.HEARTBEAT, Note.ANONYMOUS_TRACKING) for note in Note])
_PHRASES = [note.phrase for note in Note]


def normalise(
    columns: Columns, times_us: Array, settings: InputSettings
) -> tuple[Clicks, Array, dict[int, RejectReason], Counter[str]]:
    """The clicks, whether each entry gave one, why the others did not, and what was ignored in the clicks."""
    visitor_ids, user_ids = ids.visitor_texts(columns.visitor_id), texts(columns.user_id, int)
    visitor_reader, login_reader = ids.readers(settings.placeholders)
    visitors = visitor_reader.normalise(visitor_ids)
    logins = ids.without_cookies(login_reader.normalise(user_ids), visitors)
    # Each answer has `whole`, a hash of all that was decoded, and `note`, which says why any of it is ignored.
    answers = {
        "visitor_id": visitors,
        "user_id": logins,
        "ip": ips.reader(settings).normalise(columns.ip),
        "user_agent": agents.normalise(columns.user_agent),
        "position": positions.normalise(columns.lat, columns.lon),
        "url": urls.normalise(columns.url),
        "consent": consent.normalise(columns.consent),
    }
    _drop_shared_positions(answers["position"], answers["ip"])
    rows = _rows(times_us, text_hashes(texts(columns.event_id, int)), answers)
    is_nobodys = _IS_NOBODY[visitors["note"]]
    has_id = (rows["visitor"] != 0) | (rows["account"] != 0) | is_nobodys
    accepted = has_id & (rows["time_us"] > 0)
    clicks = Clicks(rows, visitor_reader.names(visitors, visitor_ids), login_reader.names(logins, user_ids))
    if accepted.all():
        return clicks, accepted, {}, _ignored(answers)
    reasons = dict(zip(np.flatnonzero(~accepted).tolist(), map(_reason, times_us[~accepted].tolist()), strict=True))
    ignored = _ignored({field: answer[accepted] for field, answer in answers.items()})
    return clicks.take(np.flatnonzero(accepted)), accepted, reasons, ignored


def _drop_shared_positions(places: Array, addresses: Array) -> None:
    """Most positions are GeoIP's, which gives one point to all the strangers behind a relay's or a proxy's address."""
    shared = np.flatnonzero(ips.is_shared(addresses) & (places["whole"] != 0))
    places["lat"][shared] = places["lon"][shared] = 0
    places["note"][shared] = addresses["note"][shared]


def _rows(time_us: Array, event_ids: Array, answers: dict[str, Array]) -> Array:
    rows = np.zeros(len(time_us), CLICK)
    rows["time_us"] = time_us
    rows["visitor"] = answers["visitor_id"]["whole"]
    rows["account"] = answers["user_id"]["whole"]
    for field, names in _ROW_FIELDS.items():
        for name in names:
            rows[name] = answers[field][name]
    wholes = [time_us.view(np.uint64), event_ids, *(answer["whole"] for answer in answers.values())]
    rows["fingerprint"] = _fingerprints(np.array(wholes, np.uint64))
    # A server's address, place and URL say nothing of the person whose event it sends.
    from_server = np.flatnonzero(answers["user_agent"]["note"] == Note.SERVER_LIBRARY.value)
    if len(from_server):
        for name in _EVIDENCE:
            rows[name][from_server] = 0
    return rows


@compiled
def _fingerprints(wholes: Array) -> Array:
    fingerprints = np.zeros(wholes.shape[1], np.uint64)
    for field in range(wholes.shape[0]):
        for click in range(wholes.shape[1]):
            fingerprints[click] = mix(fingerprints[click], wholes[field, click])
    return fingerprints


def _reason(time_us: int) -> RejectReason:
    return _TIME_FAULTS.get(time_us, RejectReason.NO_ID)


def _ignored(answers: dict[str, Array]) -> Counter[str]:
    ignored: Counter[str] = Counter()
    for field, answer in answers.items():
        for note, count in enumerate(np.bincount(answer["note"]).tolist()):
            if note and count:
                ignored[f"{field}: {_PHRASES[note]}"] = count
    if crawlers := np.count_nonzero(answers["user_agent"]["crawler"]):
        ignored["crawler"] = int(crawlers)
    return ignored
