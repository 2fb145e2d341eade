"""An operator's verdicts that two visitors are, or are not, one person."""

from collections import defaultdict

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Indices, Keys, Slots
from stitch_core.graph.people import Partner, People
from stitch_core.graph.relation import Relation
from stitch_core.infer.components import components_of
from stitch_core.infer.linkage import Bonds
from stitch_core.messages import Verdict
from stitch_core.state.index import ABSENT


class Verdicts:
    """Stores links and unlinks. A verdict outranks any inference, and never a login.

    A verdict that contradicts the logins or other verdicts is refused. A link that later logins contradict stays
    stored, and `bonds` leaves it out.
    """

    def __init__(self, people: People) -> None:
        partners = people.partners(Partner.VERDICT)
        self.pairs = Relation([("same", "?")], partners, partners)
        self._people = people

    def carry_out(self, command: Verdict) -> tuple[Slots, str | None]:
        """Returns the visitors to solve again, and the reason if the command is refused."""
        ends = self._people.visitors.find(self._people.visitor_spellings.keys(command.visitor_ids))
        refusal: str | None
        if (ends == ABSENT).any():
            unknown = command.visitor_ids[int(ends.argmin())]
            refusal = f"the graph has no visitor {unknown!r}. Ids are case-sensitive, and a visitor must have clicked."
        elif ends[0] == ends[1]:
            refusal = "that is one visitor twice. Name two."
        else:
            refusal = self._undo(ends) if command.same is None else self._declare(ends, same=command.same)
        return ends[:0] if refusal else ends, refusal

    def _declare(self, ends: Slots, *, same: bool) -> str | None:
        """Store a verdict on two visitors, in place of any earlier one. Returns the reason if it is refused."""
        refusal = self._link_refusal(ends) if same else self._unlink_refusal(ends)
        if not refusal:
            self._put(ends[:1], ends[1:], same=same)
        return refusal

    def _undo(self, ends: Slots) -> str | None:
        """Remove the verdict on two visitors. Returns the reason if it is refused."""
        slot = self._between(ends)
        if slot[0] == ABSENT:
            return "no operator has linked or unlinked these two visitors. See `stitch explain`."
        self.pairs.remove(slot)
        return None

    def partners(self, slots: Slots, but: int = ABSENT) -> Slots:
        """Both visitors of each link that these visitors have, except the link in the slot `but`."""
        if self.pairs.table.is_empty():
            return slots[:0]
        pairs = self.pairs.around(slots)
        return self.pairs.ends(pairs[self.pairs.table.rows["same"][pairs] & (pairs != but)]).ravel()

    def bonds(self, slots: Slots) -> Bonds | None:
        """The verdicts among these visitors as constraints for inference, or None if there are none.

        The visitors are in order of key, and include all their partners and peers.
        """
        if self.pairs.table.is_empty():
            return None
        pairs, ends = self.pairs.among(slots, np.ones(len(slots), np.bool_))
        if not len(pairs):
            return None
        rows, same = self._people.visitors.rows.take(slots), self.pairs.table.rows["same"][pairs]
        ties = ends[same & ~(rows["shared"] | rows["crawler"])[ends].any(axis=1)]
        return Bonds(_heads(rows["account"], ties, ends[~same]), ends[~same])

    def hold_together(self, leaving: Slots) -> None:
        """Link each leaving visitor's partners to each other and to its account, so its expiry splits nobody."""
        for slot in leaving[self.pairs.left.get(leaving).sizes > 0].reshape(-1, 1):
            peers = np.setdiff1d(self._people.peers(slot), leaving)
            stand_in = peers[np.argsort(self._people.visitors.keys[peers])[:1]]
            linked = np.setdiff1d(np.append(self.partners(slot), stand_in), slot)
            identities = self._people.visitors.rows["identity"]
            linked = linked[identities[linked] == identities[slot]]
            first, second = (linked[side] for side in np.triu_indices(len(linked), 1))
            self._put(first, second, same=True)
            self.erase(slot)

    def erase(self, slots: Slots) -> None:
        self.pairs.remove(self.pairs.around(slots))

    def _put(self, first: Slots, second: Slots, *, same: bool) -> None:
        slots = self.pairs.join(first, second)
        self.pairs.table.rows["same"][slots] = same
        self.pairs.table.touch(slots)

    def _between(self, ends: Slots) -> Slots:
        return self.pairs.between(ends[:1], ends[1:])

    def _joined(self, slots: Slots, but: int) -> Slots:
        """These visitors, and all that logins and links join to them without the link in the slot `but`."""
        while len(more := distinct(np.hstack([slots, self.partners(slots, but), self._people.peers(slots)]))) > len(
            slots
        ):
            slots = more
        return slots

    def _link_refusal(self, ends: Slots) -> str | None:
        replaced, rows = self._between(ends)[0], self._people.visitors.rows
        if rows["shared"][ends].any() or rows["crawler"][ends].any():
            return "one of them is a shared device or a crawler, which joins nobody."
        joined = self._joined(ends, replaced)
        if np.count_nonzero(distinct(self._people.visitors.rows["account"][joined])) > 1:
            return "that would put two accounts in one identity. If a link is at fault, take it back with --undo."
        pairs = self.pairs.around(joined)
        apart = self.pairs.ends(pairs[~self.pairs.table.rows["same"][pairs] & (pairs != replaced)])
        has_guest = (self._people.visitors.rows["account"][apart] == 0).any(axis=1, keepdims=True)
        if (np.isin(apart, joined) & has_guest).all(axis=1).any():
            return "that would join two visitors that an operator has unlinked. Take that back first, with --undo."
        return None

    def _unlink_refusal(self, ends: Slots) -> str | None:
        first, second = self._people.visitors.rows["account"][ends]
        if first and first == second:
            return "they logged in to the same account, which always joins them. `stitch forget` erases a visitor."
        if not (first and second) and ends[1] in self._joined(ends[:1], self._between(ends)[0]):
            return "an operator's links join them through other visitors. See `stitch explain`, and --undo one."
        return None


def _heads(accounts: Keys, ties: Indices, apart: Indices) -> Indices:
    """By node, the node in whose group it starts. `ties` and `apart` have two nodes a row: the links and unlinks.

    Linked guests form a cluster. It joins the account that it is linked to, unless later logins have left it linked to
    several accounts, or unlinked from that one.
    """
    logged_in = accounts[ties] != 0
    heads = components_of(len(accounts), *np.ascontiguousarray(ties[~logged_in.any(axis=1)].T))
    hosts: dict[int, list[int]] = defaultdict(list)
    for a, b in ties[logged_in.sum(axis=1) == 1]:
        hosts[heads[b if accounts[a] else a]].append(a if accounts[a] else b)
    opposed, sides, targets = heads[apart], accounts.copy(), np.arange(len(accounts))
    for head, members in sorted(hosts.items()):
        offered = distinct(accounts[members])
        if len(offered) == 1 and offered[0] not in sides[opposed[(opposed == head).any(axis=1)]]:
            sides[head], targets[head] = offered[0], min(members)
    return targets[heads]
