"""The words that trackers and databases write where they have no value, in any field: an id, an IP, a URL."""

_WORDS = frozenset(
    {
        *("-1", "anon", "anonymous", "distinct_id", "distinctid", "email", "false", "guest", "id", "n/a", "na"),
        *("nan", "nil", "<nil>", "none", "not_authenticated", "null", "true", "undefined", "unknown", "[]", "{}"),
        *("[object object]", "$posthog_cookieless", "(not set)", "\\n"),
    }
)


def bare(text: str) -> str:
    """The form in which placeholders are compared: trimmed, out of one pair of quotes, in lower case."""
    text = text.strip()
    if len(text) > 1 and text[0] in "'\"" and text[0] == text[-1]:
        text = text[1:-1].strip()
    return text.lower()


def is_null_word(text: str) -> bool:
    """Whether a text is one of the known words, or has nothing but zeros and dashes."""
    word = bare(text)
    return word in _WORDS or not word.strip("0-")
