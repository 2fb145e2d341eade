"""Refuses a URL where a local path is wanted."""

import re
from pathlib import Path

from stitch_core.errors import StitchError

# `Path` has made one slash of the two. A single letter before the colon is a drive.
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z\d+.-]+:(?=/)")


def refuse_url(path: Path | str, role: str, fix: str) -> None:
    """Only the scheme is shown, since the rest of a URL may hold a password."""
    if scheme := _SCHEME.match(f"{path}/"):
        raise StitchError(f"{role} is a URL ({scheme[0]}//...), but must be a local path. {fix}")
