"""Names the bad fields of a value that jsonschema-rs has found invalid.

The library's `iter_errors` builds every error before it yields the first, each with a copy of its part of the value,
and that takes seconds for a large one. So this module descends with `is_valid` instead: it asks the library about each
member, enters only those that fail, and stops as soon as it has enough faults. It gives no verdict of its own.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from bundlegate.core.jsontext import Path
from bundlegate.schemas.checks import one_of, wrong_type
from bundlegate.schemas.faults import UNNAMED, Fault, RuleViolation
from bundlegate.schemas.native import Holds
from bundlegate.schemas.rules import NEVER, Choice, Rule
from bundlegate.schemas.spelling import NOT_KNOWN, not_known
from bundlegate.schemas.staging import RULE, SEVERITY


class _EnoughError(Exception):
    """Ends the descent."""


class FaultLocator:
    """Serves one value. With `suggests`, the fault of an unknown name says which declared one was probably meant."""

    __slots__ = ("_entered", "_found", "_holds", "_limit", "_suggests")

    def __init__(self, holds: Holds, limit: int | None = None, *, suggests: bool = False) -> None:
        self._holds, self._limit, self._suggests = holds, limit, suggests
        self._found: dict[Any, None] = {}
        self._entered: set[Any] = set()

    def faults(self, root: Rule, value: Any) -> list[Fault]:
        try:  # noqa: SIM105 - contextlib.suppress would add a tenth to the time of a small call
            self._descend(root, value, ())
        except (_EnoughError, RecursionError):
            pass
        return list(self._found) or [UNNAMED]

    def _add(self, fault: Fault | RuleViolation) -> None:
        self._found[fault] = None
        if len(self._found) == self._limit:
            raise _EnoughError

    def _descend(self, rule: Rule, value: Any, path: Path) -> None:
        for keyword, holds, problem in rule.checks.values():
            if not holds(value):
                self._add(Fault(path, keyword, problem or wrong_type(rule.types, value), rule.schema))
        kind = type(value)
        if kind not in rule.nested_kinds:
            return
        if kind is dict:
            self._object(rule, value, path)
        elif kind is list:
            self._array(rule, value, path)
        for part in rule.all_of:
            self._in_place(part, value, path)
        for choice in rule.choices:
            self._choice(rule, choice, value, path)
        if rule.forbidden and self._holds(rule.forbidden, value):
            self._add(Fault(path, "not", "is not allowed", rule.schema))
        if rule.condition:
            test, then, otherwise = rule.condition
            self._in_place(then if self._holds(test, value) else otherwise, value, path)
        if kind in rule.unevaluated:
            evaluated = set(self._evaluated(rule, value))
            for key in value if kind is dict else range(len(value)):
                if key not in evaluated:
                    self._undeclared(rule, rule.unevaluated[kind], key, value, path)

    def _in_place(self, rule: Rule, value: Any, path: Path) -> None:
        """Applies a further rule to the same value. Several references may lead to it, and once is enough."""
        if (rule, path) not in self._entered and not self._holds(rule, value):
            self._entered.add((rule, path))
            self._descend(rule, value, path)

    def _object(self, rule: Rule, value: dict[str, Any], path: Path) -> None:
        for name in rule.required:
            if name not in value:
                self._add(Fault((*path, name), "required", "is required", rule.schema))
        for name, dependent in rule.dependent:
            if name in value:
                self._in_place(dependent, value, path)
        holds = self._holds
        for name, member in value.items():
            if rule.names and not holds(rule.names, name):
                self._add(Fault((*path, name), "propertyNames", "is not allowed as a name", rule.schema))
            declared = rule.declaring(name)
            for sub in declared:
                if not holds(sub, member):
                    self._descend(sub, member, (*path, name))
            if rule.additional and not declared:
                self._undeclared(rule, rule.additional, name, value, path)

    def _undeclared(self, holder: Rule, rule: Rule, key: Any, value: Any, path: Path) -> None:
        if rule is NEVER and type(value) is dict:
            problem = not_known(key, holder) if self._suggests else NOT_KNOWN
            self._add(Fault((*path, key), "additionalProperties", problem, holder.schema))
        elif not self._holds(rule, value[key]):
            self._descend(rule, value[key], (*path, key))

    def _array(self, rule: Rule, value: list[Any], path: Path) -> None:
        for index, item in enumerate(value):
            if not (sub := rule.leading[index] if index < len(rule.leading) else rule.items):
                break
            if not self._holds(sub, item):
                self._descend(sub, item, (*path, index))
        if rule.contains:
            wanted, least, most = rule.contains
            if not least <= (count := sum(self._holds(wanted, item) for item in value)) <= most:
                problem = f"has too {'few' if count < least else 'many'} items of the form that `contains` describes"
                self._add(Fault(path, "contains", problem, rule.schema))

    def _choice(self, rule: Rule, choice: Choice, value: Any, path: Path) -> None:
        count = sum(self._holds(branch, value) for branch in choice.candidates(value))
        if count > 1 and choice.keyword == "oneOf":
            self._add(Fault(path, "oneOf", "has more than one of the allowed forms", rule.schema))
        elif not count and isinstance(meant := _branch_meant(choice, value), Rule):
            self._in_place(meant, value, path)
        elif not count and isinstance(meant, tuple):
            self._add(Fault((*path, *meant[0]), choice.keyword, meant[1], rule.schema))

    def _evaluated(self, holder: Rule, value: Any) -> Iterator[str | int]:
        """The members that the holder's `unevaluated*` keyword leaves alone.

        A part of an `allOf` counts even if it fails, so that a field with a bad value is not called unknown as well.
        """
        rules, kind = [holder], type(value)
        for rule in rules:
            if (rule.additional if kind is dict else rule.items) or (kind in rule.unevaluated and rule is not holder):
                yield from value if kind is dict else range(len(value))
                return
            if kind is dict:
                yield from filter(rule.declaring, value)
            else:
                yield from range(len(rule.leading))
                wanted = rule.contains[0] if rule.contains else NEVER
                yield from (index for index, item in enumerate(value) if self._holds(wanted, item))
            rules += [other for other in dict.fromkeys(self._applied_with(rule, value)) if other not in rules]

    def _applied_with(self, rule: Rule, value: Any) -> Iterable[Rule]:
        yield from rule.all_of
        yield from (each for choice in rule.choices for each in choice.candidates(value) if self._holds(each, value))
        yield from (dependent for name, dependent in rule.dependent if type(value) is dict and name in value)
        if rule.condition:
            test, then, otherwise = rule.condition
            yield from (test, then) if self._holds(test, value) else (otherwise,)


class ViolationLocator(FaultLocator):
    """Also tells for each fault which named rule it breaks."""

    _named: tuple[str | None, str | None] = None, None
    """The name and the description of the nearest named rule around the subschema at hand."""

    def violations(self, root: Rule, value: Any) -> list[RuleViolation]:
        with contextlib.suppress(_EnoughError, RecursionError):
            self._descend(root, value, ())
        return list(self._found) or [RuleViolation(UNNAMED)]

    def _add(self, fault: Any) -> None:
        super()._add(RuleViolation(fault, *self._named))

    def _descend(self, rule: Rule, value: Any, path: Path) -> None:
        outer = self._named, self._entered
        if RULE in rule.schema or SEVERITY in rule.schema:
            name, description = (rule.schema[RULE], None) if RULE in rule.schema else self._named
            self._named, self._entered = (name, rule.schema.get("description") or description), set()
        super()._descend(rule, value, path)
        self._named, self._entered = outer


def _branch_meant(choice: Choice, value: Any) -> Rule | tuple[Path, str]:
    """For a value that fits no branch, rules out the branches with another type, constant or tag.

    If one branch is left, its faults are the ones to tell. Otherwise the result is a place and a problem.
    """
    branches = [branch for branch in choice.branches if not _breaks(branch, value, "type")]
    if not branches:
        firsts = (next(rule for rule in branch.certain() if rule.types) for branch in choice.branches)
        return (), wrong_type(tuple(name for rule in firsts for name in rule.types), value)
    for keyword in ("const", "enum"):
        if len(branches) == 1:
            return branches[0]
        if not (left := [branch for branch in branches if not _breaks(branch, value, keyword)]):
            return (), one_of([option for branch in branches for option in _options(branch)])
        branches = left
    if type(value) is dict and len(branches) > 1:
        if choice.tag is not None and not (choice.tag in value and choice.candidates(value)):
            return (choice.tag,), one_of(list(choice.by_tag))
        possible = set(choice.candidates(value))
        branches = [branch for branch in branches if branch in possible and not _has_other_tag(branch, value)]
    return branches[0] if len(branches) == 1 else ((), "has none of the allowed forms")


def _breaks(branch: Rule, value: Any, keyword: str) -> bool:
    return any(keyword in rule.assertions and not rule.checks[keyword].holds(value) for rule in branch.certain())


def _options(branch: Rule) -> list[Any]:
    assertions = [rule.assertions for rule in branch.certain()]
    constants = [each["const"] for each in assertions if "const" in each]
    return constants[:1] or next(each["enum"] for each in assertions if "enum" in each)


def _has_other_tag(branch: Rule, value: dict[str, Any]) -> bool:
    members = (member for rule in branch.certain() for member in rule.properties.items())
    return any(name in value and _breaks(sub, value[name], "const") for name, sub in members)
