"""Finds ids in records that could not be decoded, so that a forgotten person's rejected records can be left out."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from stitch_core.decode.sources.log_extras import unescaped

_WORD = re.compile(r"[^\W_]+|[^\x00-\x7f\s]")
_JSON_ESCAPES = re.compile(r"(?:\\+u[\da-fA-F]{4})+")
_LONG_NUMBER = re.compile(r"\d{16,}")


class Mentions:
    """Searches raw records for any of a list of ids.

    A record mentions an id if it has the id's words one after another, in any case, quoting or escaping. That errs
    toward finding too much: the login 42 is also found in a time of 10:42.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._phrases: defaultdict[str, set[str]] = defaultdict(set)  # by their first word
        for text in ids:
            # Adobe's visitor id is two long numbers, from columns that need not be neighbours.
            for words in filter(None, map(_words, (text, *_LONG_NUMBER.findall(text)))):
                self._phrases[words[0]].add(_phrase(words))

    def are_in(self, record: bytes) -> bool:
        if not self._phrases:
            return False
        texts = {record.decode(errors="replace"), record.decode("latin-1")}
        return any(map(self._are_in_text, texts | set(map(_without_escapes, texts))))

    def _are_in_text(self, text: str) -> bool:
        words = _words(text)
        whole = _phrase(words)
        return any(phrase in whole for word in self._phrases.keys() & words for phrase in self._phrases[word])


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _phrase(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _without_escapes(text: str) -> str:
    """Undo the escapes of JSON, of an access log and of a URL."""

    def characters(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("\\", "").replace("u", "")).decode("utf-16-be", "replace")

    return unquote(unescaped(_JSON_ESCAPES.sub(characters, text)))
