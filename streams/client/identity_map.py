"""The identity table in memory."""

import os
import tempfile
from pathlib import Path

import msgspec

from stitch_core.errors import StitchError
from streams.client.feed import Position, Row, Update, updates
from streams.kafka.options import KafkaOptions


class _Saved(msgspec.Struct):
    logins_only: bool
    position: Position | None
    rows: dict[str, Row | None]


class IdentityMap:
    """Every visitor's row and every identity's members, kept current by `follow`.

    Read it only from the event loop that runs `follow`. Then it never shows half of an event.
    """

    def __init__(self, *, logins_only: bool = False) -> None:
        self.logins_only = logins_only
        self.position: Position | None = None
        self._rows: dict[str, Row] = {}
        self._members: dict[str, set[str]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, visitor_id: str) -> Row | None:
        """Return the visitor's row. None means that the feed never named this visitor, so it is joined to nobody."""
        return self._rows.get(visitor_id)

    def members(self, identity_id: str) -> frozenset[str]:
        return frozenset(self._members.get(identity_id, ()))

    async def follow(self, kafka: KafkaOptions, *, to_end: bool = False) -> None:
        """Keep current until cancelled, or with `to_end` until the feed's present end."""
        async for update in updates(kafka, self.position, logins_only=self.logins_only, to_end=to_end):
            self.apply(update)

    def apply(self, update: Update) -> None:
        if update.reset:
            self._rows, self._members = {}, {}
        for visitor_id, row in update.rows.items():
            if old := self._rows.pop(visitor_id, None):
                self._members[old.identity_id].remove(visitor_id)
                if not self._members[old.identity_id]:
                    del self._members[old.identity_id]
            if row:
                self._rows[visitor_id] = row
                self._members.setdefault(row.identity_id, set()).add(visitor_id)
        self.position = update.position

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to a file that only its owner can read. An existing file is replaced atomically."""
        with tempfile.NamedTemporaryFile(dir=Path(path).parent, delete=False) as file:
            file.write(msgspec.json.encode(_Saved(self.logins_only, self.position, dict(self._rows))))
        Path(file.name).replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, logins_only: bool = False) -> "IdentityMap":
        """Read what `save` wrote. The map starts empty if the file is missing, or has the other `logins_only`."""
        loaded = cls(logins_only=logins_only)
        if Path(path).exists():
            try:
                saved = msgspec.json.decode(Path(path).read_bytes(), type=_Saved)
            except msgspec.DecodeError as error:
                raise StitchError(f"{path} is no saved map ({error}). Delete it: Kafka has all it held.") from None
            if saved.position and saved.logins_only == logins_only:
                loaded.apply(Update(saved.position, rows=saved.rows))
        return loaded
