"""Rules as text, in the style of Probabilistic Soft Logic. docs/rules.md describes the language."""

import math
import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, NamedTuple

from stitch_core.errors import StitchError
from stitch_core.model.rules import (
    GEO_VARIANTS,
    MAX_USER_PREDICATES,
    RULE_PREDICATES,
    Literal,
    Rule,
    Rules,
    UserPredicate,
)

_TARGET = "SameUser"
# The paper's atoms that name what a visitor has, such as IP(V1, I1), and what each of its similarities compares.
_ATTRIBUTES = {"IP": "IP", "VisitorIP": "IP", "UA": "UA", "Loc": "Loc", "BrowsingLog": "BrowsingLog"}
_COMPARES = {
    "SimIP": ["IP"],
    "SimUA": ["UA"],
    "Close": ["Loc"],
    "SimURL": ["BrowsingLog"],
    "SimIPUA": ["IP", "UA"],
    "CloseLocUA": ["Loc", "UA"],
}
RESERVED = {_TARGET, *_ATTRIBUTES, *RULE_PREDICATES}
NAME = r"[A-Za-z]\w*"
_ATOM = re.compile(rf"([!~¬]?)\s*({NAME})\s*\(\s*({NAME}(?:\s*,\s*{NAME})*)\s*\)")
_DIFFERENT = re.compile(rf"\(?\s*{NAME}\s*(?:!=|~=|-)\s*{NAME}\s*\)?")
_OPTION = re.compile(rf"({NAME})\s*=\s*([^>\s].*)")
_TRANSITIVE_DEFAULTS = {"unscored_prior": 0.1, "partners": 6}
_IMPLIED_PRIOR = 0.01  # of the heaviest weight. Inference needs some squared prior, for its optimum to be unique.


class _Atom(NamedTuple):
    name: str
    variables: tuple[str, ...]
    negated: bool


def parse_rules(text: str, source: str, user_names: Collection[str] = ()) -> Rules:
    """Parse rules. `source` names the text in errors, and `user_names` are the names of the user's predicates."""
    evidence: list[Rule] = []
    fields: dict[str, Any] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not (statement := re.split("#|//", line)[0].strip()):
            continue
        try:
            parsed = (
                _option(*option.groups()) if (option := _OPTION.fullmatch(statement)) else _rule(statement, user_names)
            )
            if isinstance(parsed, Rule):
                evidence.append(parsed)
            elif repeated := parsed.keys() & fields.keys():
                raise ValueError(f"an earlier line already gives {min(repeated)!r}. Keep one of the two")
            else:
                fields |= parsed
            if len(used := _user_names_in(evidence)) > MAX_USER_PREDICATES:
                raise ValueError(
                    f"rules can use {MAX_USER_PREDICATES} predicates of your own, and these use {', '.join(used)}"
                )
        except ValueError as error:
            raise StitchError(f"{source}, line {number}: {error}.") from None
    if not any(rule.weight and not rule.denies for rule in evidence):
        raise StitchError(f"{source} has no rule that could link a pair. Add one like SimIP(A, B) -> SameUser(A, B).")
    defaults: dict[str, Any] = {"prior": _IMPLIED_PRIOR * max(rule.weight for rule in evidence)}
    defaults |= _TRANSITIVE_DEFAULTS if fields.get("transitivity") else {}
    return Rules(
        tuple(evidence), user_predicates=tuple(map(UserPredicate, _user_names_in(evidence))), **defaults | fields
    )


def format_rules(rules: Rules) -> str:
    """Text that parses back to the same rules."""
    lines = []
    for rule in rules.evidence:
        body = " & ".join(f"{'!' * part.negated}{part.predicate}(A, B)" for part in rule.body)
        lines.append(_line(rule.weight, body, f"{'!' * rule.denies}SameUser(A, B)", squared=rule.squared))
    lines.append(_line(rules.prior, "", "!SameUser(A, B)", squared=True))
    if rules.transitivity:
        body = "SameUser(A, B) & SameUser(B, C)"
        lines.append(_line(rules.transitivity, body, "SameUser(A, C)", squared=rules.transitivity_squared))
    lines += [
        f"{name} = {value}" for name in _TRANSITIVE_DEFAULTS if (value := getattr(rules, name)) or rules.transitivity
    ]
    return "\n".join([*lines, f"geo = {rules.geo}", ""])


def _line(weight: float, body: str, head: str, *, squared: bool) -> str:
    return f"{weight}: {body and body + ' -> '}{head}{' ^2' * squared}"


def _user_names_in(evidence: list[Rule]) -> list[str]:
    return sorted({part.predicate for rule in evidence for part in rule.body} - RULE_PREDICATES)


def _option(name: str, value: str) -> dict[str, Any]:
    if name == "geo":
        if value not in GEO_VARIANTS:
            raise ValueError(f"geo is {value!r}, but must be one of {', '.join(GEO_VARIANTS)}")
        return {name: value}
    if name == "partners":
        if not re.fullmatch(r"\d{1,6}", value):
            raise ValueError(f"partners is {value!r}, but must be a whole number, such as 6")
        return {name: int(value)}
    if name == "unscored_prior":
        return {name: _weight(value)}
    raise ValueError(f"{name!r} is no option. The options: geo, partners, unscored_prior")


def _weight(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) or not math.isfinite(float(text)):
        raise ValueError(f"the weight is {text!r}, but must be a number of 0 or more, such as 1.5")
    return float(text)


def _rule(statement: str, user_names: Collection[str]) -> Rule | dict[str, Any]:
    """Parse one rule. Returns a `Rule` or, for the prior and for transitivity, the fields of `Rules` that it sets."""
    if statement.endswith("."):
        raise ValueError("a full stop makes a hard rule, and only logins are hard. Remove it, and give a large weight")
    weight_text, colon, statement = statement.rpartition(":")
    weight = _weight(weight_text.strip()) if colon else 1.0
    statement, caret, power = statement.partition("^")
    if caret and power.strip() not in ("1", "2"):
        raise ValueError(f"it ends in '^{power}'. End a rule in ^2 for a squared hinge, or in nothing for a linear one")
    squared = power.strip() == "2"
    body, head = _sides(statement)
    if any(atom.name == _TARGET for atom in body):
        _check_transitive(body, head)
        return {"transitivity": weight, "transitivity_squared": squared}
    if not body and not head.negated:
        raise ValueError("with no body, this joins everyone. The prior is negative: !SameUser(A, B)")
    if not body and squared:
        if not weight:
            raise ValueError("the squared prior needs a weight above 0")
        return {"prior": weight}
    return Rule(weight, _literals(body, head, user_names), head.negated, squared)


def _sides(statement: str) -> tuple[list[_Atom], _Atom]:
    """The atoms of a rule's body, and its head."""
    if re.search(r"[|\N{LOGICAL OR}]", statement):
        raise ValueError("it has an 'or'. Write one implication, body -> head, for each alternative")
    *bodies, last = re.split("->|=>|>>|[→⇒⟹]", statement)
    if len(bodies) > 1:
        raise ValueError("it has several arrows. Write one rule a line")
    parts = [part.strip() for body in bodies for part in re.split("&&?|∧", body)]
    head = _atom(last.strip())
    if head.name != _TARGET or len(head.variables) != 2 or len(set(head.variables)) != 2:
        raise ValueError(f"it concludes {last.strip()!r}. A rule ends in -> SameUser(A, B) or -> !SameUser(A, B)")
    # PSL needs (A != B) to keep a visitor from pairing with itself. Here no visitor ever does.
    return [_atom(part) for part in parts if not _DIFFERENT.fullmatch(part)], head


def _atom(text: str) -> _Atom:
    if not (found := _ATOM.fullmatch(text)):
        raise ValueError(
            f"{repr(text) if text else 'nothing'} stands where one atom should, such as SimIP(A, B). "
            "A rule reads weight: atom & atom -> atom"
        )
    return _Atom(found[2], tuple(name.strip() for name in found[3].split(",")), bool(found[1]))


def _check_transitive(body: list[_Atom], head: _Atom) -> None:
    atoms = [*body, head]
    sides = {frozenset(atom.variables) for atom in atoms if len(set(atom.variables)) == len(atom.variables) == 2}
    plain = all(atom.name == _TARGET and not atom.negated for atom in atoms)
    if not plain or not len(atoms) == len(sides) == len(frozenset().union(*sides)) == 3:
        raise ValueError(
            "only transitivity may have SameUser in its body: SameUser(A, B) & SameUser(B, C) -> SameUser(A, C)"
        )


def _literals(body: list[_Atom], head: _Atom, user_names: Collection[str]) -> tuple[Literal, ...]:
    """The similarities in a rule's body, checked.

    Attributes such as IP(V1, I1) are left out: their truth value is 1, which does not change a conjunction.
    """
    meanings = {visitor: (visitor, "") for visitor in head.variables}  # by variable: its visitor and attribute
    for atom in body:
        if atom.name in _ATTRIBUTES:
            visitor, variable = atom.variables[0], atom.variables[-1]
            if atom.negated or len(atom.variables) != 2 or visitor not in head.variables or variable in meanings:
                raise ValueError(
                    f"{atom.name} takes a visitor of the head and a new variable, as in "
                    f"{atom.name}({head.variables[0]}, X1), and cannot be negated"
                )
            meanings[variable] = (visitor, _ATTRIBUTES[atom.name])
    similarities = [atom for atom in body if atom.name not in _ATTRIBUTES]
    for atom in similarities:
        _check_name(atom.name, user_names)
        _check_variables(atom, head, meanings)
    if unused := meanings.keys() - {name for atom in (head, *similarities) for name in atom.variables}:
        raise ValueError(f"nothing compares {min(unused)}. Add a similarity that does, or remove its atom")
    return tuple(Literal(atom.name, atom.negated) for atom in similarities)


def _check_name(name: str, user_names: Collection[str]) -> None:
    known = sorted({*RULE_PREDICATES, *user_names})
    if name not in known:
        guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, [*known, *_ATTRIBUTES], 1, 0.75))
        raise ValueError(
            f"{name} is no predicate.{guess} The predicates: {', '.join(known)}. "
            f"For one of your own, add --predicates {name}=FILE.py:FUNCTION"
        )


def _check_variables(atom: _Atom, head: _Atom, meanings: dict[str, tuple[str, str]]) -> None:
    if unbound := set(atom.variables) - meanings.keys():
        raise ValueError(f"{min(unbound)}, in {atom.name}, is neither a visitor of the head nor an attribute of one")
    left, right = (
        sorted(meanings[name][1] for name in atom.variables if meanings[name][0] == visitor)
        for visitor in head.variables
    )
    if left != right or (atom.name in RULE_PREDICATES and left not in ([""], _COMPARES.get(atom.name))):
        attributes = f", or the {' and '.join(_COMPARES[atom.name])} of each" if atom.name in _COMPARES else ""
        raise ValueError(f"{atom.name} must compare {' with '.join(head.variables)}{attributes}")
