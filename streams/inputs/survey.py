"""What reading found out about the logs, for the summary and for refusing them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stitch_core.decode import Decoded, RejectReason
from stitch_core.decode.columns import UNUSABLE, as_text
from stitch_core.decode.decoder import SOURCE
from stitch_core.decode.field_map import NOWHERE
from stitch_core.decode.json_records import DOCUMENTS
from stitch_core.decode.record_table import fold
from stitch_core.decode.results import MAPPED
from stitch_core.decode.sources import canonical
from stitch_core.errors import StitchError
from stitch_core.settings import CLICK_FIELDS, InputSettings
from streams.inputs.chunks import Chunk
from streams.inputs.headers import listed

# A click has a signal if any of these columns of its row is set.
_SIGNALS = {
    "visitor_id": ("visitor",),
    "user_id": ("account",),
    "ip": ("ip", "network"),
    "user_agent": ("agent",),
    "position": ("lat", "lon"),
    "url": ("page",),
    "consent": ("consent",),
}
_IP_SAMPLE = 32
_MOST_IPS = 100
_NAMED_LOGS = 3
_SHOWN_BYTES = 80
_NAME_SAMPLE = 50
_FORMAT_FIX = (
    "A log is JSON, CSV, TSV, Parquet or an access log, in UTF-8 unless --encoding names another, with "
    '"timestamp" and "visitor_id" or the fields of a known source.'
)
_FIXES: dict[str, str] = {
    RejectReason.NO_TIME: (
        'Give each click its time in a field named "timestamp", or name yours: --map timestamp=FIELD.'
    ),
    RejectReason.BAD_TIME: "Write the time in ISO 8601, as in 2026-03-04T19:20:11Z, or as epoch s, ms or µs.",
    RejectReason.NO_ID: (
        'Give each click its cookie in a field named "visitor_id", or name yours: --map visitor_id=FIELD.'
    ),
    RejectReason.COLUMNS: (
        "Check that the header is the file's own, and that cells with a separator in them are quoted."
    ),
    RejectReason.TOO_LARGE: (
        "A record may have 1 MiB. If one object lists all the events, write each on a line of its own."
    ),
    RejectReason.NOT_LOG_LINE: "A line must be in the common or the combined format, with any other fields after it.",
}


@dataclass
class _Tally:
    clicks: int = 0
    first_reject: tuple[str, str, bytes] | None = None


def _unread(chunk: Chunk) -> set[str]:
    if chunk.table:
        return {name for name in chunk.table.names if fold(name) not in map(fold, CLICK_FIELDS)}
    clicks = [one for one in DOCUMENTS.parse(chunk.records[:_NAME_SAMPLE])[0] if isinstance(one, dict)]
    return {name for click in clicks if {"timestamp", "visitor_id"} <= click.keys() for name in click} - {*CLICK_FIELDS}


class Survey:
    """The counts are of clicks before duplicates are dropped."""

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        self.seen: Counter[str] = Counter()
        self.signals: Counter[str] = Counter(dict.fromkeys(_SIGNALS, 0))
        self.busy_ips: Counter[str] = Counter()  # as written; counted only in chunks where one is the most common
        self.unread: set[str] = set()  # names that are no field's, in the first records of canonical logs
        self._logs: dict[str, _Tally] = {}
        self._current = _Tally()

    @property
    def clicks(self) -> int:
        return sum(tally.clicks for tally in self._logs.values())

    @property
    def sources(self) -> dict[str, int]:
        return {key.removeprefix(SOURCE): count for key, count in sorted(self.seen.items()) if key.startswith(SOURCE)}

    @property
    def useless_logs(self) -> list[str]:
        return [name for name, tally in self._logs.items() if tally.first_reject and not tally.clicks]

    def begin(self, name: str) -> None:
        self._current = self._logs.setdefault(name, _Tally())

    def add(self, chunk: Chunk, decoded: Decoded) -> None:
        if self._current.clicks < _NAME_SAMPLE and decoded.seen[SOURCE + canonical.SOURCE.names[0]]:
            self.unread |= _unread(chunk)
        self._current.clicks += len(decoded.clicks)
        if decoded.rejects and not self._current.clicks and not self._current.first_reject:
            self._current.first_reject = chunk.describe(decoded.rejects[0])
        self.reasons.update(reject.reason for reject in decoded.rejects)
        self.ignored.update(decoded.ignored)
        self.seen.update(decoded.seen)
        rows = decoded.clicks.rows
        for signal, columns in _SIGNALS.items():
            self.signals[signal] += int(np.count_nonzero(rows[columns[0]] | rows[columns[-1]]))
        ips = decoded.spelled.ip
        sample = Counter(ip for ip in ips[:: len(ips) // _IP_SAMPLE + 1] if ip and type(ip) is str)
        for ip, count in sample.most_common(1):
            if 4 * count > sample.total() and (ip in self.busy_ips or len(self.busy_ips) < _MOST_IPS):
                self.busy_ips[ip] += ips.count(ip)

    def unfound(self, settings: InputSettings) -> dict[str, str]:
        """The paths of --map at which no record had a value, by field."""
        return {field: path for field, path in settings.field_map if path != NOWHERE and not self.seen[MAPPED + field]}

    def check(self, settings: InputSettings) -> None:
        if not self.clicks:
            raise StitchError(self._nothing_usable())
        unfound = self.unfound(settings)
        if path := unfound.get("visitor_id"):
            raise StitchError(f"No record in {self._names} has a value at {path!r}. Check --map visitor_id.")
        if path := unfound.get("consent"):
            raise StitchError(
                f"No record in {self._names} has a value at {path!r}, so no refusal would be seen. "
                "Check --map consent, or drop it if these logs hold no consent."
            )
        anonymous = self.reasons[RejectReason.NO_ID]
        if anonymous and not self.signals["visitor_id"] and list(self.sources) == ["canonical"]:
            raise StitchError(f"No record in {self._names} has a visitor_id, only logins. {_FIXES[RejectReason.NO_ID]}")

    @property
    def _names(self) -> str:
        names = list(self._logs)
        more = f" or {len(names) - _NAMED_LOGS} more" if len(names) > _NAMED_LOGS else ""
        return ", ".join(names[:_NAMED_LOGS]) + more

    def _nothing_usable(self) -> str:
        first = next((tally.first_reject for tally in self._logs.values() if tally.first_reject), None)
        if first is None:
            return f"No usable record in {self._names}: the input is empty. {_FORMAT_FIX}"
        place, reason, record = first
        fields = [listed(list(one)) for one in DOCUMENTS.parse([record])[0] if isinstance(one, dict) and one]
        fix = _FORMAT_FIX if UNUSABLE in as_text(record) else _FIXES.get(reason, _FORMAT_FIX)
        if reason == RejectReason.NO_TIME and fields and b"visitor_id" not in record:
            fix += " The same goes for visitor_id."
        shown = f" Its fields: {fields[0]}." if fields else f" It starts {as_text(record[:_SHOWN_BYTES])!r}."
        return f"No usable record in {self._names}. The first, at {place}, is rejected: {reason}.{shown} {fix}"
