"""URLs and screen names, as hashes of four prefixes: site, section, topic and page."""

import re

from stitch_core.base.types import Rows
from stitch_core.clicks.hashes import text_hash
from stitch_core.clicks.null_words import is_null_word
from stitch_core.decode.columns import RawColumn, text_column
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import IgnoreReason
from stitch_core.decode.utf8 import UNUSABLE

# Without "//", only a dotted name is a host: anything else is a relative URL or an app's screen.
_PARTS = re.compile(
    r"(?:(?:[a-zA-Z][\w+.-]*+:)?//(?:[^/?#@]*+@)?([^/?#]*)|([\w-]++(?:\.[\w-]++)++(?::\d+)?)(?![^/?#]))?"
    r"([^?#]*)\??([^#]*)(?:#!?(/[^?]*)\??(.*))?",
    re.DOTALL,
)
_TRACKING_PREFIXES = ("utm_", "mtm_", "pk_", "hsa_", "_hs", "__hs", "_ga_", "gad_")
_TRACKING = frozenset(
    {
        *("gclid", "gclsrc", "gbraid", "wbraid", "dclid", "srsltid", "_ga", "_gl", "fbclid", "igshid", "igsh"),
        *("msclkid", "ttclid", "twclid", "yclid", "li_fat_id", "epik", "sccid", "rdt_cid", "irclickid", "mc_cid"),
        *("mc_eid", "mkt_tok", "_kx", "s_kwcid", "ef_id", "_sp", "adobe_mc", "ajs_aid", "ajs_uid"),
    }
)


def normalise(column: RawColumn) -> Rows:
    return _MEMO.column(text_column(column))


def _read(text: str) -> tuple[int, ...]:
    text = text.strip()
    if not text:
        return 0, 0, 0, 0, 0, IgnoreReason.NONE
    if UNUSABLE in text:
        return 0, 0, 0, 0, 0, IgnoreReason.UNUSABLE
    if "//" not in text and (text == "about:blank" or is_null_word(text)):
        return 0, 0, 0, 0, 0, IgnoreReason.PLACEHOLDER
    return text_hash(text), *map(text_hash, _prefixes(text)), IgnoreReason.NONE


def _prefixes(url: str) -> tuple[str, str, str, str]:
    """The site, section, topic and page of a URL.

    These are the host, the host with one and with two segments of the path, and the whole URL without tracking
    parameters. For a URL without a path, they are ever longer suffixes of the host.
    """
    parts = _PARTS.match(url)
    assert parts, "every part of the pattern is optional"
    host, bare_host, path, query, route, route_query = parts.groups("")
    host = (host or bare_host).lower().removesuffix(":443").removesuffix(":80")
    path = (path.rstrip("/") + route).strip("/")
    query = _untracked(f"{query}&{route_query}") if query or route_query else ""
    if not path:
        labels = host.split(".")
        return labels[-1], ".".join(labels[-2:]), ".".join(labels[-3:]), host + query
    segments = path.split("/", 2)
    section = f"{host}/{segments[0]}"
    return host, section, f"{section}/{segments[1]}" if len(segments) > 1 else section, f"{host}/{path}{query}"


def _untracked(query: str) -> str:
    """The query with its "?", less the parameters that say how the visitor came."""
    kept = [
        parameter
        for parameter in query.split("&")
        if (name := parameter.partition("=")[0].lower())
        and name not in _TRACKING
        and not name.startswith(_TRACKING_PREFIXES)
    ]
    return "?" + "&".join(kept) if kept else ""


_MEMO = Memo(_read, whole="Q", site="Q", section="Q", topic="Q", page="Q", note="B")
