"""Looks for a value for which claims about terms are true.

The outcome is a candidate, `UNKNOWN` or `EMPTY`. Only `EMPTY` is a proof: a candidate may ignore opaque terms.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any

from bundlegate.schemas.inclusion.containers import find_array, find_object, first_found
from bundlegate.schemas.inclusion.declared import Place
from bundlegate.schemas.inclusion.scalars import find_scalar
from bundlegate.schemas.inclusion.terms import KINDS, Claim, ComparisonLimit, NoValue, Op

_Choice = list[list[Claim]]


@dataclass
class _Case:
    kind: str
    assumed: dict[bytes, bool] = field(default_factory=dict)
    atoms: list[Claim] = field(default_factory=list)
    choices: list[_Choice] = field(default_factory=list)


class Search:
    def __init__(self, budget: ComparisonLimit) -> None:
        self.budget = budget
        self._known: dict[object, Any] = {}
        self._open: set[object] = set()
        self._recursions = 0

    def find(self, claims: list[Claim], place: Place) -> Any:
        self.budget.spend()
        goal = (frozenset((term.key, holds) for term, holds in claims), place.key)
        if goal in self._known:
            return self._known[goal]
        # A recursion is a dead end: if a part of a value met the same goal, that part would be a smaller answer.
        if goal in self._open:
            self._recursions += 1
            return NoValue.EMPTY
        self._open.add(goal)
        recursions = self._recursions
        try:
            outcome = first_found(self._solve(self._extend(_Case(kind), claims), place) for kind in KINDS)
        finally:
            self._open.remove(goal)
        if recursions == self._recursions or not isinstance(outcome, NoValue):
            self._known[goal] = outcome
        return outcome

    def _solve(self, case: _Case | None, place: Place) -> Any:
        if case is None:
            return NoValue.EMPTY
        if not case.choices:
            return self._meet_atoms(case, place)
        # The choice with the fewest ways left goes first, or the branches of a oneOf would multiply.
        narrowest: list[_Case] | None = None
        for choice in sorted(case.choices, key=len):
            rest = _Case(case.kind, case.assumed, case.atoms, [other for other in case.choices if other is not choice])
            ways = (way for claims in choice if (way := self._extend(rest, claims)))
            if not rest.choices:
                return first_found(self._solve(way, place) for way in ways)
            viable = [way for way in ways if self._meet_atoms(way, place) is not NoValue.EMPTY]
            if narrowest is None or len(viable) < len(narrowest):
                narrowest = viable
            if len(viable) <= 1:
                break
        return first_found(self._solve(way, place) for way in narrowest or [])

    def _meet_atoms(self, case: _Case, place: Place) -> Any:
        if case.kind == "object":
            return find_object(self, case.atoms, place)
        if case.kind == "array":
            return find_array(self, case.atoms, place)
        return find_scalar(case.kind, case.atoms, self.budget)

    def _extend(self, base: _Case, claims: list[Claim]) -> _Case | None:
        """Gives the case with these claims added, or None if they plainly contradict it."""
        self.budget.spend(len(base.assumed) // 64)
        case = _Case(base.kind, dict(base.assumed), list(base.atoms), list(base.choices))
        pending = list(claims)
        for claim in pending:
            self.budget.spend()
            term, holds = claim
            truth = case.assumed.get(term.key, _plain_truth(claim, case.kind))
            if truth is not None:
                if truth != holds:
                    return None
                continue
            case.assumed[term.key] = holds
            if term.op in (Op.NOT, Op.REF):
                pending.append(Claim(term.parts[0], holds == (term.op is Op.REF)))
            elif term.op is (Op.ALL if holds else Op.ANY):
                pending.extend(Claim(part, holds) for part in term.parts)
            elif term.op in (Op.ALL, Op.ANY, Op.SEVERAL):
                case.choices.append(self._ways(claim, case))
            else:
                case.atoms.append(claim)
        return case if all(case.choices) else None

    def _ways(self, claim: Claim, case: _Case) -> _Choice:
        term, holds = claim
        if term.op is not Op.SEVERAL:
            self.budget.spend(len(term.parts) // 8)
            return [[Claim(part, holds)] for part in term.parts if case.assumed.get(part.key, holds) == holds]
        self.budget.spend(len(term.parts) ** 2 // 4)
        if holds:
            return [[Claim(one), Claim(other)] for one, other in itertools.combinations(term.parts, 2)]
        return [
            [Claim(part, False) for part in rest] for rest in itertools.combinations(term.parts, len(term.parts) - 1)
        ]


def _plain_truth(claim: Claim, kind: str) -> bool | None:
    term = claim.term
    if kind not in term.kinds:
        return True
    if term.op is Op.TYPE:
        return kind in term.arg
    if term.op is Op.ENUM and not any(listed == kind for listed, _ in term.arg):
        return False
    return None
