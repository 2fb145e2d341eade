"""The file of ids that `forget`, `replay`, `train` and `backtest` take."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from stitch_core.clicks.spelling import respell_login, respell_visitor
from stitch_core.decode.limits import MAX_ID_CHARACTERS
from stitch_core.errors import StitchError
from stitch_core.replay.forgetting import LogWithoutForgotten
from stitch_core.replay.pipeline import Log


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    visitor_id: str | int | None = None
    user_id: str | int | None = None


@dataclass
class IdList:
    """The visitors and logins to forget."""

    visitor_ids: list[str] = field(default_factory=list)
    user_ids: list[str] = field(default_factory=list)

    def applied_to(self, log: Log) -> Log:
        """The log as it is once these ids are forgotten."""
        return LogWithoutForgotten(log, self.visitor_ids, self.user_ids) if self.visitor_ids or self.user_ids else log

    def names_in(self, log: Log) -> Iterator[str]:
        """The listed ids, and those of the devices that logged in to a listed login. An id may come many times."""
        yield from (*self.visitor_ids, *self.user_ids)
        if self.user_ids:
            without = self.applied_to(log)
            for day in log.days:
                for clicks, kept in zip(log.batches(day), without.batches(day), strict=True):
                    yield from clicks.visitors.texts[~np.isin(clicks.visitors.keys, kept.visitors.keys)]


def read_ids(path: str) -> IdList:
    """Read the file, and give each id the standard spelling that clicks get. With no path, an empty list."""
    id_list = IdList()
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n") if path else []
    except ValueError:
        raise StitchError(f"{path} is not text in UTF-8. Save it so.") from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                _add(msgspec.json.decode(line, type=_Line), id_list)
        except (ValueError, msgspec.MsgspecError) as error:
            raise StitchError(
                f'{path}, line {number}: {error}. Each line is {{"visitor_id": "ID"}} or {{"user_id": "ID"}}.'
            ) from None
    return id_list


def _add(line: _Line, id_list: IdList) -> None:
    if line == _Line():
        raise ValueError("it names nobody")
    kinds = ((line.visitor_id, respell_visitor, id_list.visitor_ids), (line.user_id, respell_login, id_list.user_ids))
    for value, respell, ids in kinds:
        if value is not None:
            if not 0 < len(str(value)) <= MAX_ID_CHARACTERS:
                raise ValueError(f"an id has 1 to {MAX_ID_CHARACTERS} characters")
            ids.append(respell(str(value)))
