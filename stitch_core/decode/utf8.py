"""Text from bytes that may not all be UTF-8."""

import codecs

# Replaces a value, or a byte, that is present but cannot be read. Any text that contains this character is unusable.
UNUSABLE = "\0"
codecs.register_error("unusable", lambda error: (UNUSABLE, error.end))


def as_text(record: bytes) -> str:
    """Decode UTF-8. A bad byte becomes `UNUSABLE`, so only the field that holds it is lost."""
    return record.decode("utf-8", "unusable")
