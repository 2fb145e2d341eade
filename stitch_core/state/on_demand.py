"""A table on disk that fetches its rows by itself, for a stage that cannot know in advance which it will need."""

from stitch_core.base.types import Keys, Mask, Slots
from stitch_core.state.disk_table import LAST_KEY, DiskTable


class OnDemandTable(DiskTable):
    """A `DiskTable` in which `find`, `has`, `present` and `claim` first fetch their keys.

    Each of those may therefore replace `rows` and `texts` with larger arrays. Get the slots first, in a statement of
    their own, and only then read the arrays: `table.rows[table.find(keys)]` would read the old one.
    """

    def find(self, keys: Keys) -> Slots:
        self.fetch(keys)
        return super().find(keys)

    def claim(self, keys: Keys) -> tuple[Slots, Mask]:
        self.fetch(keys)
        return super().claim(keys)

    def is_empty(self) -> bool:
        return not len(self) and (self.disk is None or not len(self.scan(0, LAST_KEY, 1)))
