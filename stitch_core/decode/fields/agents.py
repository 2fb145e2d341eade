"""User agents, as the browser, its version and the kind of device."""

import re
from functools import cache

import ua_parser

from stitch_core.base.types import Rows
from stitch_core.clicks.batch import Device
from stitch_core.clicks.hashes import text_hash
from stitch_core.clicks.null_words import is_null_word
from stitch_core.decode.columns import RawColumn, text_column
from stitch_core.decode.fields.robots import is_crawler, is_server_library
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import IgnoreReason
from stitch_core.decode.utf8 import UNUSABLE

MAX_VERSION = 4095
_PARSED_CHARACTERS = 1000
_NO_BROWSER = (0, 0, 0, Device.UNKNOWN, False)
_TELEVISION = re.compile(r"TV\b|BRAVIA|; AFT")
_COMPUTERS = {"Windows": Device.WINDOWS, "Mac OS X": Device.MAC}


def normalise(column: RawColumn) -> Rows:
    """A row for each user agent, with the fields that `_MEMO` names."""
    return _MEMO.column(text_column(column))


def _read(text: str) -> tuple[int, ...]:
    text = text.strip()
    if not text:
        return 0, *_NO_BROWSER, IgnoreReason.NONE
    if UNUSABLE in text:
        return 0, *_NO_BROWSER, IgnoreReason.UNUSABLE
    if is_null_word(text):
        return 0, *_NO_BROWSER, IgnoreReason.PLACEHOLDER
    whole, head = text_hash(text), text[:_PARSED_CHARACTERS]
    if is_server_library(head):
        return whole, *_NO_BROWSER, IgnoreReason.SERVER_LIBRARY
    system, browser, version = _families(head)
    return (
        whole,
        whole,
        text_hash(f"{system}/{browser}"),
        version,
        _device(head, system),
        is_crawler(head),
        IgnoreReason.NONE,
    )


def _families(agent: str) -> tuple[str, str, int]:
    """The system, the browser, and the browser's major version."""
    parsed = _resolver()(agent, ua_parser.Domain.OS | ua_parser.Domain.USER_AGENT)
    system = parsed.os.family if parsed.os else ""
    if parsed.user_agent is None:
        return system, agent.partition("/")[0], 0
    major = parsed.user_agent.major or ""
    return system, parsed.user_agent.family, min(int(major), MAX_VERSION) if major.isdecimal() else 0


@cache
def _resolver() -> ua_parser.Resolver:
    # Compiling the patterns takes a moment, which a site without user agents need not spend.
    from ua_parser.regex import Resolver

    return Resolver(ua_parser.load_lazy_builtins())


def _device(agent: str, system: str) -> Device:
    if system == "iOS":
        return Device.TABLET if "iPad" in agent else Device.IPHONE
    if system == "Android":
        if _TELEVISION.search(agent):
            return Device.OTHER
        # Browsers on phones say "Mobile", and those on tablets do not. Apps say neither.
        return Device.TABLET if agent.startswith("Mozilla") and "Mobile" not in agent else Device.ANDROID_PHONE
    return _COMPUTERS.get(system, Device.OTHER if system else Device.UNKNOWN)


_MEMO = Memo(_read, whole="Q", agent="Q", browser="Q", version="H", device="B", crawler="?", note="B")
