"""Consent: yes, no, or not stated."""

from stitch_core.base.types import Rows
from stitch_core.clicks.batch import Consent
from stitch_core.decode.columns import RawColumn, text_column
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import IgnoreReason

_SPELLINGS = {
    **dict.fromkeys(("", "null", "\\n"), Consent.UNSTATED),
    **dict.fromkeys(("true", "t", "1", "yes", "y", "granted"), Consent.GRANTED),
    **dict.fromkeys(("false", "f", "0", "no", "n", "denied"), Consent.REFUSED),
}


def normalise(column: RawColumn) -> Rows:
    """A row for each value, whose field `consent` is a `Consent`."""
    return _MEMO.column(text_column(column, bool, int))


def _read(text: str) -> tuple[int, int, int]:
    consent = _SPELLINGS.get(text.strip().lower())
    if consent is None:
        # Unstated means yes by default, so a value that may be a refusal has to count as one.
        return Consent.REFUSED, Consent.REFUSED, IgnoreReason.UNUSABLE
    return consent, consent, IgnoreReason.NONE


_MEMO = Memo(_read, whole="Q", consent="B", note="B")
