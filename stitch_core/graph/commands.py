"""Carries out an operator's commands, as far as they concern the graph's tables."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Slots
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.people import People
from stitch_core.graph.verdicts import Verdicts
from stitch_core.messages import Command, Erasure, Forget, Message, Receipt, TakeBack, Verdict
from stitch_core.state.index import ABSENT

_NOBODY = np.zeros(0, np.int64)


class CommandOutcome(NamedTuple):
    outputs: list[Message]
    changed: Slots = _NOBODY  # the visitors to solve again


def carry_out(command: Command, people: People, verdicts: Verdicts, evidence: PairEvidence) -> CommandOutcome:
    if isinstance(command, Forget):
        return _forget(command, people)
    if isinstance(command, Verdict):
        return _declare(command, people, verdicts)
    return _take_back(command, evidence)


def _forget(command: Forget, people: People) -> CommandOutcome:
    """Find the visitors that the command covers, and issue an `Erasure` for them.

    Nothing is erased yet. The erasure starts at the profile stage, and reaches the graph behind their last clicks.
    """
    visitors, spellings, accounts = (
        people.visitors,
        people.visitor_spellings,
        people.login_spellings.every_key(command.user_ids),
    )
    logins = people.logins.of_right.get(people.accounts.present(accounts)).items
    keys = spellings.every_key([*command.visitor_ids, *visitors.texts[people.logins.ends[logins, 0]]])
    slots = visitors.present(keys)
    visitor_keys, login_keys = spellings.keys(command.visitor_ids), people.login_spellings.keys(command.user_ids)

    numbers = visitors.rows["identity"][: visitors.span]
    staying = np.setdiff1d(np.flatnonzero(np.isin(numbers, numbers[slots]) & (numbers != 0)), slots)
    with_account = numbers[staying[visitors.rows["account"][staying] != 0]]
    receipt = Receipt(
        command.id,
        erased=sorted(visitors.texts[slots]),
        unlinked=sorted(visitors.texts[staying[~np.isin(numbers[staying], with_account)]]),
        unknown_visitor_ids=np.array(command.visitor_ids, object)[~visitors.has(visitor_keys)].tolist(),
        unknown_user_ids=np.array(command.user_ids, object)[~people.accounts.has(login_keys)].tolist(),
    )
    erasure = Erasure(keys, np.full(len(keys), command.time_us), accounts, command.time_us)
    return CommandOutcome([receipt] if command.dry_run else [erasure, receipt])


def _declare(command: Verdict, people: People, verdicts: Verdicts) -> CommandOutcome:
    ends = people.visitors.find(people.visitor_spellings.keys(command.visitor_ids))
    refusal: str | None
    if (ends == ABSENT).any():
        unknown = command.visitor_ids[int(ends.argmin())]
        refusal = f"the graph has no visitor {unknown!r}. Ids are case-sensitive, and a visitor must have clicked."
    elif ends[0] == ends[1]:
        refusal = "that is one visitor twice. Name two."
    else:
        refusal = verdicts.undo(ends) if command.same is None else verdicts.declare(ends, same=command.same)
    return CommandOutcome([Receipt(command.id, refusal)], _NOBODY if refusal else ends)


def _take_back(command: TakeBack, evidence: PairEvidence) -> CommandOutcome:
    if command.model == evidence.graph_model.fingerprint:
        refusal = f"model {command.model} is in force. First put another in force, or logins-only: `stitch rollout`."
        return CommandOutcome([Receipt(command.id, refusal)])
    changed = evidence.take_back(command.model)
    return CommandOutcome([Receipt(command.id, pairs=len(changed) // 2)], changed)
