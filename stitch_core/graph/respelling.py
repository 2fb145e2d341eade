"""Moves what format 1 stored under an id's old spelling to today's.

Logins move as soon as the graph has them. A visitor moves with its first click in the new spelling, so the rows of
those that never return stay as their consumers know them.
"""

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Keys, Mask, Slots, Texts
from stitch_core.clicks.ids import IdRules
from stitch_core.clicks.spelling import respell_login, respell_visitor
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.people import RISING, People
from stitch_core.graph.verdicts import Verdicts
from stitch_core.settings import Settings
from stitch_core.state.pairs import Pairs

_PUBLISHED = ("identity", "identity_account", "confidence", "basis")


class Respelling:
    """Rewrites the graph's tables for ids whose spelling changed, keeping their logins, pairs and verdicts."""

    def __init__(self, people: People, evidence: PairEvidence, verdicts: Verdicts, settings: Settings) -> None:
        self._people, self._evidence, self._verdicts = people, evidence, verdicts
        self._visitor_rules = IdRules(respell_visitor, settings.placeholders)
        self._login_rules = IdRules(respell_login, settings.placeholders)

    def upgrade(self) -> tuple[Slots, Slots]:
        """Respell all stored logins and index visitors' old spellings, once. Returns the same as `read_logins`."""
        people, logins = self._people, self._people.logins
        people.visitor_spellings.note(people.visitors.slots())
        slots = logins.table.slots()
        _, of_logins = _keys(self._login_rules, people.accounts.texts[logins.ends[slots, 1]])
        _, of_visitors = _keys(self._visitor_rules, people.visitors.texts[logins.ends[slots, 0]])
        freed = people.drop_logins(slots[(of_logins == of_visitors) & (of_logins != 0)])  # a cookie sent as a login
        changed, demoted = self.read_logins(people.accounts.slots())
        return np.concatenate([freed, changed, *people.settle_accounts(people.visitors.slots())]), demoted

    def read_logins(self, slots: Slots) -> tuple[Slots, Slots]:
        """Apply today's rules for ids to these accounts, and move their logins to the accounts that result.

        Returns the visitors to solve again, and the accounts that became placeholders.
        """
        people, accounts = self._people, self._people.accounts
        keys, _ = _keys(self._login_rules, accounts.texts[slots])
        if (keys == accounts.keys[slots]).all():
            return slots[:0], slots[:0]
        demoted = slots[(keys == 0) & ~accounts.rows["placeholder"][slots]]
        # Decode drops such a login, so it makes no device a shared one.
        people.placeholders.mark(slots[keys == 0], shares_before_us=0)
        moving = (keys != 0) & (keys != accounts.keys[slots])
        old, new = slots[moving], accounts.claim(keys[moving])[0]
        accounts.texts[new] = list(map(respell_login, accounts.texts[old]))
        rows = accounts.rows
        for source, target in zip(old.tolist(), new.tolist(), strict=True):
            rows["identity"][target] = min(filter(None, rows["identity"][[source, target]]), default=0)
        newly_placeholder = rows["placeholder"][old] & ~rows["placeholder"][new]
        people.placeholders.mark(new[newly_placeholder], shares_before_us=0)
        accounts.touch(new)

        logins = people.logins.of_right.get(old)
        login_rows = people.logins.table.rows.take(logins.items)
        people.note_logins(
            login_rows["first"], accounts.keys[new[logins.owners]], login_rows["first_us"], login_rows["day"]
        )
        moved = people.drop_logins(logins.items)
        others = people.logins.of_right.get(distinct(np.append(new, slots[keys == 0]))).items
        return np.concatenate([moved, *people.settle_accounts(distinct(people.logins.ends[others, 0]))]), demoted

    def succeed(self, old: Slots, keys: Keys, texts: Texts) -> tuple[Slots, Mask]:
        """Copy all that the `old` visitors have to their ids in the new spelling, which may be visitors already.

        Returns the slots of the new ids, and for each whether it took over a row that the feed has published.
        """
        people, visitors = self._people, self._people.visitors
        new, added = visitors.claim(keys)
        visitors.texts[new], rows = texts, visitors.rows
        rows["first_us"][new[added]] = rows["first_us"][old[added]]
        rows["first_us"][new] = np.minimum(rows["first_us"][new], rows["first_us"][old])
        for column in RISING:
            rows[column][new] = np.maximum(rows[column][new], rows[column][old])
        inherited = (rows["identity"][new] == 0) & (rows["identity"][old] != 0)
        for column in _PUBLISHED:
            rows[column][new[inherited]] = rows[column][old[inherited]]
        visitors.touch(new)

        logins = people.logins.of_left.get(old)
        login_rows = people.logins.table.rows.take(logins.items)
        people.note_logins(keys[logins.owners], login_rows["second"], login_rows["first_us"], login_rows["day"])
        people.settle_accounts(new)

        # Match knows the old profile by its old key, so the copied pairs are stored as kept, like expired evidence.
        pairs = self._evidence.pairs
        sources, targets = _copied(pairs, old, new)
        values, scored = self._evidence.predicates(sources), pairs.table.rows
        np.maximum.at(scored["kept"], targets, values)
        scored["baseline"][targets] = np.minimum(scored["baseline"][targets], scored["latest"][targets])
        scored["kept_by"][targets] = int(self._evidence.graph_model.fingerprint, 16)

        verdicts = self._verdicts.pairs
        sources, targets = _copied(verdicts, old, new)
        verdicts.table.rows["same"][targets] = verdicts.table.rows["same"][sources]
        return new, inherited


def _keys(rules: IdRules, ids: Texts) -> tuple[Keys, Keys]:
    """Each id's key by today's rules, and its key as a cookie. Both are 0 for a placeholder."""
    hashes = np.array([rules.keys(text) for text in ids.tolist()], np.uint64).reshape(-1, 3)
    return hashes[:, 0], hashes[:, 1]


def _copied(pairs: Pairs, old: Slots, new: Slots) -> tuple[Slots, Slots]:
    """Returns the pairs of the `old` visitors, and for each a pair, added if need be, with the `new` in their place."""
    sources, order = pairs.around(old), np.argsort(old)
    ends = pairs.ends[sources]
    moving = np.isin(ends, old)
    ends[moving] = new[order[np.searchsorted(old, ends[moving], sorter=order)]]
    two = ends[:, 0] != ends[:, 1]
    targets = pairs.join(ends[two, 0], ends[two, 1])
    pairs.table.touch(targets)
    return sources[two], targets
