"""The cells of a combined log line: host ident user [time] "request" status size "referer" "agent" and any more."""

import re
from functools import lru_cache
from operator import itemgetter

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Bytes, Indices, Mask
from stitch_core.decode.columns import RawColumn
from stitch_core.decode.records import Records
from stitch_core.decode.results import RejectReason
from stitch_core.decode.source import Cells, LineFormat
from stitch_core.decode.sources.log_extras import hops_and_cookies, read_extras, unescaped
from stitch_core.decode.spans import BACKSLASH, QUOTE, find, span_texts

_HEAD_NAMES = ("remote_addr", "remote_user")
_SPAN_NAMES = ("head", "time_local", "request_uri", "status", "http_referer", "http_user_agent", "tail")
_TAIL_NAMES = ("http_x_forwarded_for", "cookie_uid", "extra")
_NAMES = (*_HEAD_NAMES, *_SPAN_NAMES[1:-1], *_TAIL_NAMES)
_SPANS = len(_SPAN_NAMES)

_HEAD = re.compile(
    r"(?:.*? )??"  # a virtual host, or what syslog or Docker put before the line
    r"([^ ,]++(?:, ?[^ ,]++)*+) "
    r"(?:- (?!- .)|\S++ (?=\S++ $))"  # only after an ident of "-" is it clear where a user with spaces starts
    r"([^\[]{1,256}) "
)
_LONGEST_HEAD = 1024
_STAMPED = re.compile(rb" \[\d\d/\w{3}/\d{4}:")
_SPACE, _OPEN, _CLOSE, _ZERO, _NINE = b" []09"


def _read(records: Records) -> tuple[Cells, Indices]:
    text = records.text
    spans, has_escapes = _find_spans(text, records.starts, records.ends)
    rows = np.flatnonzero(spans[:, 0, 1])
    spans += records.starts[:, None, None]
    heads = list(map(_read_head, span_texts(text, *spans[rows, 0].T)))
    if not all(heads):
        rows, heads = rows[np.array(list(map(bool, heads)))], list(filter(None, heads))
    spans, escaped = spans[rows], np.flatnonzero(has_escapes[rows]).tolist()
    starts, ends = spans[:, -1].T
    tails = span_texts(text, starts, ends).tolist() if (ends > starts).any() else []
    extras = hops_and_cookies(tails)

    def cells(at: int) -> RawColumn:
        name = _NAMES[at]
        if name in _HEAD_NAMES:
            return list(map(itemgetter(at), heads))
        if name in _TAIL_NAMES:
            found = map(read_extras, tails) if name == "extra" else extras
            return list(map(itemgetter(_TAIL_NAMES.index(name)), found)) or [None] * len(rows)
        column = span_texts(text, *spans[:, _SPAN_NAMES.index(name)].T)
        if not escaped:
            return column
        values = column.tolist()
        for row in escaped:
            values[row] = unescaped(values[row])
        return values

    return cells, rows


@lru_cache(maxsize=16_384)
def _read_head(head: str) -> tuple[str, ...]:
    """The client's address and the HTTP user, from the text before the time. Empty if that text does not fit."""
    match = _HEAD.fullmatch(head)
    return (match[1], unescaped(match[2])) if match else ()


@compiled
def _find_spans(text: Bytes, starts: Indices, ends: Indices) -> tuple[Indices, Mask]:
    """The start and end of each of `_SPAN_NAMES` within each record, and whether each record has a backslash.

    The spans have the shape (records, spans, 2). A record that is no log line gets an empty head span.
    """
    spans, has_escapes = np.zeros((len(starts), _SPANS, 2), np.int64), np.zeros(len(starts), np.bool_)
    for record in range(len(spans)):
        line = text[starts[record] : ends[record]]
        if _fill_spans(line, spans[record]):
            backslashes = 0
            for at in range(len(line)):
                backslashes += line[at] == BACKSLASH
            has_escapes[record] = backslashes > 0
        else:
            spans[record, 0, 1] = 0
    return spans, has_escapes


@lean
def _fill_spans(line: Bytes, spans: Indices) -> bool:
    """Write the start and end of each of one line's spans. Returns whether the line is well formed."""
    end, opens, closes = len(line), -1, -1
    # An IPv6 host may be in brackets too, but no request follows it.
    while opens < 1 or not _opens_quote(line, closes + 1):
        opens = find(line, closes + 1, end, _OPEN, -1)
        closes = find(line, opens, end, _CLOSE, -1)
        if closes >= end or opens > _LONGEST_HEAD:
            return False
    spans[0, 1], spans[1, 0], spans[1, 1] = opens, opens + 1, closes
    at = find(line, closes + 3, end, QUOTE, BACKSLASH)
    if at >= end or not _ZERO <= line[opens + 1] <= _NINE:
        return False
    spans[2, 0] = min(find(line, closes + 3, at, _SPACE, -1) + 1, at)
    spans[2, 1] = find(line, spans[2, 0], at, _SPACE, -1)
    at += 1
    spans[3, 0] = min(at + 1, end)
    spans[3, 1] = find(line, spans[3, 0], end, _SPACE, -1)
    for _ in range(2):  # the status and the size
        if at + 1 >= end or line[at] != _SPACE or line[at + 1] == _SPACE:
            return False
        at = find(line, at + 1, end, _SPACE, -1)
    if at == end:  # the common log format
        return True
    for span in range(4, 6):
        if not _opens_quote(line, at):
            return False
        spans[span, 0] = at + 2
        spans[span, 1] = find(line, at + 2, end, QUOTE, BACKSLASH)
        at = spans[span, 1] + 1
    spans[6, 0], spans[6, 1] = at, end
    return bool(at == end or (at < end and line[at] == _SPACE))


@lean
def _opens_quote(line: Bytes, at: int) -> bool:
    return bool(at + 1 < len(line) and line[at] == _SPACE and line[at + 1] == QUOTE)


LINE = LineFormat(_NAMES, _read, lambda record: RejectReason.NOT_LOG_LINE if _STAMPED.search(record) else None)
