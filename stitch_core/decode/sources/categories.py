"""Consent, from the categories that a visitor accepted or refused in Segment's and RudderStack's consent objects."""

from typing import Any

from stitch_core.clicks.batch import Consent
from stitch_core.decode.fields import consent
from stitch_core.decode.json_records import embedded
from stitch_core.decode.record_table import fold
from stitch_core.decode.source import Fields

NOT_LISTED = "consent: category not listed"
# Consent tools report these as accepted whatever the visitor chose. The first is OneTrust's.
_ALWAYS_ON = ("c0001", "necessary", "strictlynecessary", "strictlynecessarycookies", "essential", "essentialservices")

Choices = dict[str, bool]


def read_consent(fields: Fields) -> None:
    """Fills `consent` from `preferences`, `allowed` and `denied`, where a record has none of its own."""
    columns = [fields[name] for name in ("preferences", "allowed", "denied")]
    if all(column.count(None) == len(column) for column in columns):
        return
    category = fold(fields.settings.consent_category)
    consents, unlisted = list(fields["consent"]), []
    cached: dict[str, tuple[bool | None, bool]] = {}  # few combinations of choices occur
    for row, parts in enumerate(zip(*map(embedded, columns), strict=True)):
        if consents[row] in (None, "") and parts != (None, None, None):
            if (key := repr(parts)) not in cached:
                cached[key] = _consent_of(parts, category)
            consents[row], is_unlisted = cached[key]
            if is_unlisted:
                unlisted.append(row)
    fields["consent"], fields.ignored[NOT_LISTED] = consents, unlisted


def _consent_of(parts: tuple[Any, ...], category: str) -> tuple[bool | None, bool]:
    """One record's consent (`None` if not stated), and whether it is refused only because `category` is not listed.

    `parts` are the record's `preferences`, `allowed` and `denied`. With no `category`, consent is stated only if the
    visitor's choices all agree.
    """
    preferences, allowed, denied = parts
    choices = _from_lists(allowed, denied) if preferences is None else _from_preferences(preferences)
    if not choices:
        # Segment takes an empty object as a refusal. RudderStack's lists are empty until the visitor has chosen.
        return (None if preferences is None else False), False
    if category in choices:
        return choices[category], False
    if category:
        # RudderStack's older libraries list only what was refused.
        return (None, False) if preferences is None and allowed is None else (False, True)
    chosen = {accepted for name, accepted in choices.items() if name not in _ALWAYS_ON or not accepted}
    return (chosen.pop() if len(chosen) == 1 else None), False


def _from_preferences(preferences: Any) -> Choices:
    if type(preferences) is not dict:
        return {}
    stated = consent.normalise(list(preferences.values()))["consent"].tolist()
    return {fold(name): answer == Consent.GRANTED for name, answer in zip(preferences, stated, strict=True)}


def _from_lists(allowed: Any, denied: Any) -> Choices:
    """The choices in RudderStack's two lists. Either list may also be an object, with the ids as its keys."""
    lists = ((allowed, True), (denied, False))
    return {fold(str(name)): accepted for names, accepted in lists if type(names) in (list, dict) for name in names}
