"""Traces a refusal to the keywords that cause it, and confirms a witness for each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from bundlegate.admission.compiling import validator_for
from bundlegate.inclusion.declared import Place, guard
from bundlegate.inclusion.rules import Gap
from bundlegate.inclusion.search import Search
from bundlegate.inclusion.terms import ANYTHING, NOTHING, Claim, NoValue, Op, Term, in_place, negated
from bundlegate.jsontext import Path, encode, shown, value_at
from bundlegate.subschemas import Schema

_MEMBERS = (Op.PROPERTY, Op.OTHERS, Op.NAMES, Op.ITEM, Op.ITEMS)
_RULE_OF_OP = {
    Op.TYPE: "type-narrowed",
    Op.ENUM: "enum-narrowed",
    Op.REQUIRED: "required-added",
    Op.BOUND: "bound-tightened",
    Op.SIZE: "bound-tightened",
    Op.MULTIPLE: "multiple-changed",
    Op.UNIQUE: "unique-items-added",
    Op.PATTERN: "pattern-changed",
}
_RULE_OF_KEYWORD = {
    (Op.ANY, "enum"): "enum-narrowed",
    (Op.ANY, "const"): "enum-narrowed",
    (Op.ANY, "anyOf"): "alternative-removed",
    (Op.ANY, "oneOf"): "alternative-removed",
    (Op.NOT, "oneOf"): "alternatives-overlap",
    (Op.NOT, "not"): "exclusion-added",
}


@dataclass(frozen=True)
class _Site:
    """Where in the new schema a term stands."""

    lift: Callable[[Term], Term]
    """From a demand on the value here to the same demand on the whole value."""
    granted: list[Term]
    """What the old schema is known to demand here."""
    subject: str = ""
    trail: frozenset[Term] = frozenset()


class Explanation:
    def __init__(self, schemas: tuple[Schema, Schema], roles: tuple[str, str], old: Term, place: Place, search: Search):
        self._schemas, self._roles = schemas, roles
        self._old, self._place, self._search = old, place, search
        self.gaps: dict[tuple[str, Path], Gap] = {}
        self.refused: set[str] = set()
        """The properties that have a `property-removed` with a witness."""
        self._findings = 0

    def explain(self, new: Term) -> None:
        self._visit(new, _Site(lambda term: term, list(in_place([self._old]))))

    def _visit(self, term: Term, site: _Site) -> None:
        self._search.budget.spend(1 + len(site.granted) // 256)
        if term.key in map(attrgetter("key"), site.granted):
            return
        outcome = self._counterexample(term, site)
        if outcome is NoValue.EMPTY:
            return
        before = self._findings
        if term.op in _MEMBERS and term.parts[0].key == NOTHING.key:
            self._report_forbidden(term, site, outcome)
        elif term not in site.trail:
            for part, inner in self._below(term, replace(site, trail=site.trail | {term})):
                self._visit(part, inner)
        elif self.gaps:  # A recursion repeats what its first round reports.
            self._findings += 1
        if self._findings == before:
            self._report(term, site, outcome)

    def _counterexample(self, term: Term, site: _Site) -> Any:
        return self._search.find([Claim(self._old), Claim(site.lift(term), False)], self._place)

    def _below(self, term: Term, site: _Site) -> Iterator[tuple[Term, _Site]]:
        if term.op in (Op.ALL, Op.REF):
            yield from ((part, site) for part in term.parts)
        elif term.op in _MEMBERS:
            same = [old.parts[0] for old in site.granted if (old.op, old.arg) == (term.op, term.arg)]
            step = {Op.PROPERTY: f".{term.arg}", Op.ITEM: f"[{term.arg}]", Op.ITEMS: "[]"}.get(term.op, ".*")

            def lift(demand: Term) -> Term:
                return site.lift(Term(term.op, term.arg, [demand], kinds=term.kinds))

            yield term.parts[0], _Site(lift, list(in_place(same)), site.subject + step, site.trail)
        elif term.op is Op.ANY and term.arg == "if":
            yield term.parts[1], _unless(term.parts[:1], site)
        elif term.op is Op.ANY and term.arg is None and term.path[-1:] in (("anyOf",), ("oneOf",)):
            # A value is held against the branch that its type and tag point to, not against all of them.
            guards = [guard(branch) for branch in term.parts]
            yield Term(Op.ANY, "guards", guards, term.path), site
            for branch, gate in zip(term.parts, guards, strict=True):
                if gate.key != ANYTHING.key:
                    yield (
                        branch,
                        _unless([negated(gate), *(other for other in term.parts if other is not branch)], site),
                    )

    def _report_forbidden(self, term: Term, site: _Site, outcome: Any) -> None:
        if term.op is Op.OTHERS:
            # Each declared property that falls under the keyword now is a gap of its own.
            for name in Place(site.granted).names:
                if name not in term.arg.names and not term.arg.matching and not term.arg.unmatched:
                    single = Term(Op.PROPERTY, name, term.parts, term.path, term.kinds)
                    if (found := self._counterexample(single, site)) is not NoValue.EMPTY:
                        self._report_forbidden(single, site, found)
                    term = replace(term, arg=term.arg._replace(names=(*term.arg.names, name)))
            if (outcome := self._counterexample(term, site)) is not NoValue.EMPTY:
                self._add("object-closed", term.path, f"allows no other properties in {_named(site.subject)}", outcome)
        elif term.op is Op.PROPERTY:
            what = f"does not allow {_named(f'{site.subject}.{term.arg}')}"
            self._add("property-removed", term.path, what, outcome, term.arg)
            if self.gaps["property-removed" + term.arg, term.path].has_witness:
                self.refused.add(f"{site.subject}.{term.arg}".removeprefix("."))

    def _report(self, term: Term, site: _Site, outcome: Any) -> None:
        keyword = term.path[-1] if term.path else ""
        rule = _RULE_OF_OP.get(term.op) or _RULE_OF_KEYWORD.get((term.op, str(keyword)), "constraint-changed")
        if term.op is Op.REQUIRED:
            what = f"requires {_named(f'{site.subject}.{term.arg}')}"
        elif term.key == NOTHING.key or (term.op in _MEMBERS and term.parts[0].key == NOTHING.key):
            rule, what = "value-forbidden", f"has false for {keyword} in {_named(site.subject)}"
        elif term.op in _RULE_OF_OP:
            text = encode(value_at(self._schemas[1], term.path)).decode()
            what = f"has {keyword} {text[:80]}{'…' * (len(text) > 80)} for {_named(site.subject)}"
        else:
            what = f"has a new or changed {shown(str(keyword)) if keyword else 'structure'} for {_named(site.subject)}"
        self._add(rule, term.path, what, outcome)

    def _add(self, rule: str, path: Path, what: str, outcome: Any, name: str = "") -> None:
        self._findings += 1
        old, new = self._roles
        key = (rule + name, path)
        if key in self.gaps and self.gaps[key].has_witness:
            return
        if not isinstance(outcome, NoValue) and self._confirms(outcome):
            message = f"The {new} schema {what}, and so refuses a value that the {old} one accepts."
            self.gaps[key] = Gap(rule, "breaking", path, message, outcome, has_witness=True)
        else:
            message = f"The {new} schema {what}, and may refuse a value that the {old} one accepts."
            self.gaps[key] = Gap(rule, "unproven", path, message)

    @cached_property
    def _confirms(self) -> Callable[[Any], bool]:
        old, new = map(validator_for, self._schemas)
        return lambda value: old.is_valid(value) and not new.is_valid(value)


def _unless(excuses: list[Term], site: _Site) -> _Site:
    return replace(site, lift=lambda demand: site.lift(Term(Op.ANY, None, [*excuses, demand])))


def _named(subject: str) -> str:
    return shown(subject.removeprefix(".")) if subject else "the whole value"
