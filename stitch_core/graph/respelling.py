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
from stitch_core.graph.relation import Relation
from stitch_core.graph.verdicts import Verdicts
from stitch_core.settings import Settings

_PUBLISHED = ("identity", "identity_account", "confidence", "basis")


class Respelling:
    """Rewrites the graph's tables for ids whose spelling changed, keeping their logins, pairs and verdicts."""

    def __init__(self, people: People, evidence: PairEvidence, verdicts: Verdicts, settings: Settings) -> None:
        self._people, self._evidence, self._verdicts = people, evidence, verdicts
        self._visitor_rules = IdRules(respell_visitor, settings.placeholders)
        self._login_rules = IdRules(respell_login, settings.placeholders)

    def drop_cookie_logins(self, slots: Slots) -> Slots:
        """Drop those of these logins that are only the visitor's cookie again. Returns the visitors to solve again."""
        people = self._people
        visitors, accounts = people.logins.ends(slots).T
        _, of_logins = _keys(self._login_rules, people.accounts.texts[accounts])
        _, of_visitors = _keys(self._visitor_rules, people.visitors.texts[visitors])
        return people.drop_logins(slots[(of_logins == of_visitors) & (of_logins != 0)])

    def read_logins(self, slots: Slots, late_limit: int | None) -> tuple[Slots, Slots, Keys]:
        """Apply today's rules for ids to these accounts, and move their logins to the accounts that result.

        About `late_limit` of a placeholder's late logins move in one call, or all with None. Returns the visitors to
        solve again, the accounts that became placeholders, and the keys of those that still have logins to move.
        """
        people, accounts = self._people, self._people.accounts
        keys, _ = _keys(self._login_rules, accounts.texts[slots])
        if (keys == accounts.keys[slots]).all():
            return slots[:0], slots[:0], keys[:0]
        demoted = slots[(keys == 0) & ~accounts.rows["placeholder"][slots]]
        moving = (keys != 0) & (keys != accounts.keys[slots])
        old, old_keys, new = slots[moving], accounts.keys[slots[moving]], accounts.claim(keys[moving])[0]
        others = people.logins.firsts(people.logins.of_right(np.append(new, slots[keys == 0])).items)
        # Decode drops such a login, so it makes no device a shared one.
        people.placeholders.mark(slots[keys == 0], shares_before_us=0)
        people.unindex_placeholders(new)
        accounts.texts[new] = list(map(respell_login, accounts.texts[old]))
        rows = accounts.rows
        for source, target in zip(old.tolist(), new.tolist(), strict=True):
            rows["identity"][target] = min(filter(None, rows["identity"][[source, target]]), default=0)
        newly_placeholder = rows["placeholder"][old] & ~rows["placeholder"][new]
        people.placeholders.mark(new[newly_placeholder], shares_before_us=0)
        accounts.touch(new)

        logins = people.logins.of_accounts(old, late_limit)
        login_rows, order = people.logins.table.rows.take(logins), np.argsort(old_keys)
        targets = keys[moving][order[np.searchsorted(old_keys, login_rows["second"], sorter=order)]]
        people.logins.note(login_rows["first"], targets, login_rows["first_us"], login_rows["day"])
        moved = people.drop_logins(logins)
        people.index_placeholders(new)
        changed = np.concatenate([moved, *people.settle_accounts(distinct(others))])
        return changed, demoted, old_keys[accounts.has(old_keys)]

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
        people.file_by_day(new[added])
        numbers = rows["identity"][new[inherited]]
        people.identities.move(keys[inherited], np.zeros_like(numbers), numbers)

        logins = people.logins.of_left(old)
        login_rows = people.logins.table.rows.take(logins.items)
        people.logins.note(keys[logins.owners], login_rows["second"], login_rows["first_us"], login_rows["day"])
        people.settle_accounts(new)

        # Match knows the old profile by its old key, so the copied pairs are stored as kept, like expired evidence.
        pairs = self._evidence.pairs
        sources, targets = _copied(pairs, old, new)
        values, scored = self._evidence.predicates(sources), pairs.table.rows
        np.maximum.at(scored["kept"], targets, values)
        scored["baseline"][targets] = np.minimum(scored["baseline"][targets], scored["latest"][targets])
        scored["kept_by"][targets] = int(self._evidence.graph_model.fingerprint, 16)
        pairs.commit(distinct(targets))

        verdicts = self._verdicts.pairs
        sources, targets = _copied(verdicts, old, new)
        verdicts.table.rows["same"][targets] = verdicts.table.rows["same"][sources]
        return new, inherited


def _keys(rules: IdRules, ids: Texts) -> tuple[Keys, Keys]:
    """Each id's key by today's rules, and its key as a cookie. Both are 0 for a placeholder."""
    hashes = np.array([rules.keys(text) for text in ids.tolist()], np.uint64).reshape(-1, 3)
    return hashes[:, 0], hashes[:, 1]


def _copied(pairs: Relation, old: Slots, new: Slots) -> tuple[Slots, Slots]:
    """Returns the pairs of the `old` visitors, and for each a pair, added if need be, with the `new` in their place."""
    sources, order = pairs.around(old), np.argsort(old)
    ends = pairs.ends(sources)
    moving = np.isin(ends, old)
    ends[moving] = new[order[np.searchsorted(old, ends[moving], sorter=order)]]
    two = ends[:, 0] != ends[:, 1]
    targets = pairs.join(ends[two, 0], ends[two, 1])
    pairs.table.touch(targets)
    return sources[two], targets
