"""Reads one visitor id or login: its one spelling and its key, unless it means nobody."""

import re
from collections.abc import Callable

from stitch_core.clicks.hashes import id_hash
from stitch_core.clicks.nobody import matcher, means_nobody
from stitch_core.clicks.spelling import is_email

_GUEST_PREFIX = re.compile(r"\$?(?:anon|anonymous|guest|visitor|device|cookie)[-_:.]", re.IGNORECASE)


class IdRules:
    """The rules for visitor ids or for logins, by the `respell` that it is given, with the site's own placeholders."""

    def __init__(self, respell: Callable[[str], str], placeholders: tuple[str, ...]) -> None:
        self.respell, self._is_listed = respell, matcher(placeholders) if placeholders else None

    def keys(self, text: str) -> tuple[int, int, int]:
        """Three hashes, which are all 0 for a placeholder.

        1. The id's key.
        2. Its key as a cookie, which is the same for a cookie and for a guest's login made of it.
        3. The hash of the text as it was sent, if that was another spelling. Otherwise 0.
        """
        name = self.respell(text)
        if means_nobody(name) or (self._is_listed and (self._is_listed(name) or self._is_listed(text))):
            return 0, 0, 0
        key = id_hash(name)
        return key, _cookie_key(name, key), id_hash(text) if name != text else 0


def _cookie_key(name: str, key: int) -> int:
    """Equal for a cookie and for a guest's login made of it. An e-mail address is no cookie."""
    if is_email(name):
        return 0
    prefix = _GUEST_PREFIX.match(name)
    return id_hash(name[prefix.end() :]) if prefix else key
