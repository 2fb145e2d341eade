"""Finds an id under any of its spellings. Format 1 stored ids as they were sent, and clicks now come respelled."""

from collections.abc import Callable, Sequence

import numpy as np

from stitch_core.base.arrays import Ragged, distinct
from stitch_core.base.types import Indices, Keys, Slots, Texts
from stitch_core.clicks.hashes import id_hashes
from stitch_core.state.index import ABSENT
from stitch_core.state.on_demand import OnDemandTable


class Spellings:
    """An index over a table of ids, from today's spelling to the old spellings that the table still holds."""

    def __init__(self, ids: OnDemandTable, respell: Callable[[str], str]) -> None:
        # By the key of an id as it is spelled today, the keys under which it was stored.
        self.table = OnDemandTable([("stored", "i4")], item=np.uint64)
        self.todays = OnDemandTable([("key", "u8")])  # the reverse: by each of those keys, today's
        self._ids, self._respell = ids, respell

    def note(self, slots: Slots) -> None:
        """Index those of the ids in these slots that are not spelled as they would be today."""
        texts = self._ids.texts[slots]
        old = slots[texts != np.fromiter(map(self._respell, texts), object, len(texts))]
        if not len(old):
            return
        entries = self.table.claim(self._respelled(self._ids.texts[old]))[0]
        reverse = self.todays.claim(self._ids.keys[old])[0]
        self.todays.rows["key"][reverse] = self.table.keys[entries]
        touched = distinct(entries)
        earlier = self.table.items.get(touched)
        owners = np.append(touched[earlier.owners], entries)
        keys, first = np.unique(np.append(earlier.items, self._ids.keys[old]), return_index=True)
        order = np.argsort(owners[first], kind="stable")
        lists = Ragged(np.append(np.searchsorted(owners[first][order], touched), len(keys)), keys[order])
        self.table.items.set(touched, lists)
        self.table.rows["stored"][touched] = lists.sizes
        self.table.touch(touched)

    def keys(self, typed: Sequence[str]) -> Keys:
        """The key under which each id is stored. An id that is stored exactly as typed wins over other spellings."""
        exact, keys = id_hashes(typed), self._respelled(typed)
        absent = np.flatnonzero(~self._ids.has(keys))
        found, slots = self.stored(keys[absent])
        keys[absent[found]] = self._ids.keys[slots]
        return np.where(self._ids.has(exact), exact, keys)

    def every_key(self, typed: Sequence[str]) -> Keys:
        """The keys of all spellings of these ids, as an erasure needs them."""
        keys = self._respelled(typed)
        return distinct(np.concatenate([id_hashes(typed), keys, self.table.items.get(self.table.present(keys)).items]))

    def stored(self, keys: Keys) -> tuple[Indices, Slots]:
        """The positions of the keys whose ids are still stored under an old spelling, and the slot of one for each."""
        if self.table.is_empty():
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        listed = np.flatnonzero(self.table.has(keys))
        old = self.table.items.get(self.table.find(keys[listed]))
        slots = self._ids.find(old.items)
        owners, first = np.unique(old.owners[slots != ABSENT], return_index=True)
        return listed[owners], slots[slots != ABSENT][first]

    def every_stored(self, keys: Keys) -> Slots:
        """The slots of all the ids that these keys stand for under another spelling, old or new."""
        if self.table.is_empty():
            return np.zeros(0, np.int64)
        return self._ids.present(np.append(self.table.items.get(self.table.present(keys)).items, self.successors(keys)))

    def successors(self, keys: Keys) -> Keys:
        """The same keys, with each old spelling that is no longer stored replaced by today's."""
        if self.table.is_empty():
            return keys
        gone = np.flatnonzero(~self._ids.has(keys))
        gone = gone[self.todays.has(keys[gone])]
        slots, keys = self.todays.find(keys[gone]), keys.copy()
        keys[gone] = self.todays.rows["key"][slots]
        return keys

    def release(self, texts: Sequence[str]) -> None:
        """Given ids that were just removed, drop the entries of those that are now stored under no spelling."""
        if not self.table.is_empty():
            keys = distinct(self._respelled(texts))
            keys = np.delete(keys, self.stored(keys)[0])
            entries = self.table.present(keys[~self._ids.has(keys)])
            self.todays.remove(self.todays.present(self.table.items.get(entries).items))
            self.table.remove(entries)

    def _respelled(self, texts: Sequence[str] | Texts) -> Keys:
        return id_hashes(list(map(self._respell, texts)))
