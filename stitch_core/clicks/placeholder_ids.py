"""The ids that mean nobody: what frameworks, exports and broken templates write where there is no id."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from fnmatch import translate

from stitch_core.clicks.null_words import bare, is_null_word

_PUNCT = r"[ -/:-@\[-`{-~]"  # a space or punctuation, in ASCII
_NULL = r"(?:null|nil|none|nan|undefined)"
_KIND = r"(?:user|usr|customer|member|account|client|visitor|device|cookie|login|external|anonymous)"
_FIELD = rf"(?:{_KIND}(?:{_PUNCT}?(?:id|name|email))?|u?id|e-?mail)"
_VARIABLE = rf"(?:[a-z]+[_. -])*{_FIELD}"
_NO_ID_WORDS = (
    r"\\+n|(?:system\.)?dbnull|n\.a\.?|empty|blank|missing|nobody|redacted|unidentified|unauthenticated",
    # As in @NULL@ and NULL_STRING__.
    rf"{_PUNCT}*+(?:null|undefined)(?:{_PUNCT}?(?:string|str|value|id|user))?{_PUNCT}*+",
    r"__hive_default_partition__|__debezium_unavailable_value",
    r"(?:anon|anonymous|guest|unknown|no|default)[ _-]?user|logged[ _-]?out",
    r"not[ _-]?(?:set|available|provided|logged[ _-]?in|signed[ _-]?in|authenticated)",
    r"#(?:n/a|null!|ref!|value!|name\?|num!|div/0!)",  # a spreadsheet's errors
    rf"(?:your[ _-]?)?(?:{_KIND}[ _.-]?(?:id|name|email))(?:[ _-]here)?",  # a field's name as its value
)
_UNFILLED_TEMPLATES = (
    r"\{[a-z_][a-z_. ]*\}|%[sd@]|\{0\}",  # without digits, since a GUID may be in braces
    rf"(?:[$:]|%%?|__){_VARIABLE}(?:%%?|__)?|[<\[]{_VARIABLE}[>\]]",
    # Filled with nothing, as in `user-`, `user-null` and `undefined@example.com`.
    rf"(?:{_FIELD}{_PUNCT}++){{1,3}}{_NULL}?|(?:{_NULL}{_PUNCT}*+){{2,}}|undefined@.*",
)
_NO_ID = re.compile("|".join((*_NO_ID_WORDS, *_UNFILLED_TEMPLATES, f"{_PUNCT}+")))
_TEMPLATE = re.compile(r"\{\{.*\}\}|[$#%]\{.*\}|\{%.*%\}|<%.*%>|<\?.*\?>|\*\|.*\|\*|%7b%7b|\[object \w+\]")
# A fast path for most cookies. The only placeholders that look like this are those in `_HASHED`.
_ORDINARY = re.compile(r"[a-zA-Z01_.-]*+[2-9][\w.-]*+")
_WRAPPED = re.compile(r"<(.*)>|\((.*)\)|\[(.*)\]|__(.*)__")


def _digests(texts: Iterable[str]) -> frozenset[str]:
    """The common hashes of each text, in hex and base 64. A site that hashes its logins also hashes a missing one."""
    digests = [
        hashlib.new(algorithm, text.encode(), usedforsecurity=False).digest()
        for text in texts
        for algorithm in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
    ]
    in_base64 = [b64encode(digest, altchars).decode() for digest in digests for altchars in (b"+/", b"-_")]
    forms = [*map(bytes.hex, digests), *in_base64, *(text.rstrip("=") for text in in_base64)]
    return frozenset(map(str.lower, forms))


_HASHED = _digests(
    ("", " ", "\n", "0", "-", "null", "NULL", "None", "none", "nil", "nan", "NaN", "undefined", "anonymous", "guest")
)


def means_nobody(text: str) -> bool:
    """Whether an id is a built-in placeholder: a word for no value, its hash, or an unfilled template."""
    if _ORDINARY.fullmatch(text):
        return text.lower() in _HASHED
    word = bare(text)
    if wrapped := _WRAPPED.fullmatch(word):
        inner = wrapped[wrapped.lastindex or 0]
        if is_null_word(inner) or _NO_ID.fullmatch(inner):
            return True
    return is_null_word(word) or word in _HASHED or bool(_NO_ID.fullmatch(word) or _TEMPLATE.search(word))


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test for the site's own placeholders. Each pattern is an id or a glob, and case is ignored."""
    words = frozenset(map(bare, patterns))
    globs = [translate(word) for word in sorted(words) if not set(word).isdisjoint("*?[")]
    glob = re.compile("|".join(globs) or "(?!)")
    return lambda text: (word := bare(text)) in words or bool(glob.match(word))
