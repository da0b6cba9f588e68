"""Applies rules to a value one fault at a time, and pays a meter as it goes.

jsonschema-rs is quicker, but it cannot be stopped, and it builds all errors, with copies of values, before the first.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from bundlegate.core.jsontext import Path
from bundlegate.schemas.branches import unmatched
from bundlegate.schemas.checks import type_names, wrong_type
from bundlegate.schemas.faults import TOO_COSTLY, UNNAMED, Fault
from bundlegate.schemas.meter import Meter, TooCostlyError
from bundlegate.schemas.rules import NEVER, Choice, Rule
from bundlegate.schemas.spelling import NOT_KNOWN, not_known
from bundlegate.schemas.walking import Schema

_RULE_PRICE = 250
_NESTED_PRICE = 900
_FAULT_PRICE = 500
_MAX_REMEMBERED = 10_000

Found = tuple[Path, str, str, Schema]
"""The fields of a fault. Most are only counted, inside a `not` or an alternative."""
Seen = set[Any] | None
"""The members that were evaluated, where an `unevaluated*` keyword will ask."""


class Evaluation:
    def __init__(self, meter: Meter, *, suggests: bool = False) -> None:
        self._suggests = suggests
        self.meter = meter
        self._verdicts: dict[tuple[Rule, int], tuple[bool, Any]] = {}
        self._explaining = True
        self._nesting = 0

    def faults(self, rule: Rule, value: Any, limit: int | None = None, *, known_invalid: bool = False) -> list[Fault]:
        faults: dict[Fault, None] = {}
        try:
            for found in self._apply(rule, value, None):
                self.meter.spend(4 * _FAULT_PRICE)
                faults[Fault(*found)] = None
                if len(faults) == limit:
                    break
        except (TooCostlyError, RecursionError):
            return list(faults) or [UNNAMED if known_invalid else TOO_COSTLY]
        return list(faults) or ([UNNAMED] if known_invalid else [])

    def holds(self, rule: Rule, value: Any, seen: Seen = None) -> bool:
        """Raises TooCostlyError."""
        # A generator costs more to close, the more of them are running around it.
        self.meter.spend(_FAULT_PRICE + 70 * self._nesting)
        # Alternatives that recurse alike would otherwise visit a value once for each way down to it.
        key = (rule, id(value)) if seen is None and type(value) in (dict, list) else None
        if key and (known := self._verdicts.get(key)):
            return known[0]
        explaining, self._explaining = self._explaining, False
        own: Seen = None if seen is None else set()
        self._nesting += 1
        verdict = next(iter(self._apply(rule, value, own)), None) is None
        self._nesting -= 1
        self._explaining = explaining
        if key:
            self.meter.spend(_NESTED_PRICE)
            if len(self._verdicts) > _MAX_REMEMBERED:
                self._verdicts.clear()
            # The value is kept so that no other takes its id.
            self._verdicts[key] = verdict, value
        elif verdict and own and seen is not None:
            self.meter.spend(30 * len(own))
            seen |= own
        return verdict

    def _apply(self, rule: Rule, value: Any, seen: Seen) -> Iterable[Found]:
        """An empty tuple where it is known at once that the value passes."""
        rule, kind, meter = rule.same_as or rule, type(value), self.meter
        found: tuple[Found, ...] = ()
        price = _RULE_PRICE + rule.price
        for check in rule.checks:
            if kind in check.kinds:
                price += check.price
                if not check.holds(value, meter):
                    price += _FAULT_PRICE
                    found += (((), check.keyword, check.problem or self._wrong_type(rule, value), rule.schema),)
                    if not self._explaining:
                        break
        if kind in rule.nested_kinds and (self._explaining or not found):
            meter.spend(price + _NESTED_PRICE)
            return self._nested(rule, value, seen, found)
        meter.spend(price)
        return found

    def _wrong_type(self, rule: Rule, value: Any) -> str:
        if not self._explaining:
            return ""
        self.meter.spend(4 * _FAULT_PRICE)
        return wrong_type(type_names(rule.schema["type"]), value)

    def _nested(self, rule: Rule, value: Any, outer: Seen, found: tuple[Found, ...]) -> Iterator[Found]:
        yield from found
        rest = rule.unevaluated.get(type(value))
        seen = set() if rest else outer
        if type(value) is dict:
            yield from self._object(rule, value, seen)
        elif type(value) is list:
            yield from self._array(rule, value, seen)
        for part in rule.all_of:
            yield from self._apply(part, value, seen)
        for choice in rule.choices:
            if (count := self._matches(choice, value, seen)) != 1:
                yield from self._choice_faults(rule, choice, value, count)
        if rule.forbidden and self.holds(rule.forbidden, value):
            yield (), "not", "is not allowed", rule.schema
        if rule.condition:
            test, then, otherwise = rule.condition
            yield from self._apply(then if self.holds(test, value, seen) else otherwise, value, seen)
        if rest and seen is not None:
            self.meter.spend(_NESTED_PRICE + 100 * len(value))
            keys = value.keys() if type(value) is dict else range(len(value))
            for key in (key for key in keys if key not in seen):
                yield from self._undeclared(rule, rest, key, value)
            if outer is not None:
                outer.update(keys)

    def _matches(self, choice: Choice, value: Any, seen: Seen) -> int:
        """How many branches hold: 0, 1, or 2 for more than is allowed."""
        count = 0
        for branch in choice.candidates(value):
            count += self.holds(branch, value, seen)
            if count > 1 if choice.keyword == "oneOf" else count and seen is None:
                break
        return count if choice.keyword == "oneOf" else min(count, 1)

    def _choice_faults(self, rule: Rule, choice: Choice, value: Any, count: int) -> Iterable[Found]:
        if count or not self._explaining:
            return [((), choice.keyword, "has more than one of the allowed forms", rule.schema)]
        meant = unmatched(choice, value, self.meter)
        return self._apply(meant, value, None) if isinstance(meant, Rule) else [(*meant, rule.schema)]

    def _below(self, key: str | int, faults: Iterable[Found]) -> Iterator[Found]:
        for path, keyword, problem, schema in faults:
            self.meter.spend(_FAULT_PRICE)
            yield (key, *path), keyword, problem, schema

    def _undeclared(self, holder: Rule, rule: Rule, key: Any, value: Any) -> Iterable[Found]:
        if rule is NEVER and type(value) is dict:
            self.meter.spend(_FAULT_PRICE)
            problem = not_known(key, holder, self.meter) if self._explaining and self._suggests else NOT_KNOWN
            return [((key,), "additionalProperties", problem, holder.schema)]
        self.meter.spend(_RULE_PRICE)
        faults = self._apply(rule, value[key], None)
        return self._below(key, faults) if faults else ()

    def _object(self, rule: Rule, value: dict[str, Any], seen: Seen) -> Iterator[Found]:
        for name in rule.required:
            if name not in value:
                self.meter.spend(_FAULT_PRICE)
                yield (name,), "required", "is required", rule.schema
        for name, dependent in rule.dependent:
            if name in value:
                yield from self._apply(dependent, value, seen)
        if not (rule.properties or rule.patterned or rule.additional or rule.names):
            return
        self.meter.spend(100 * len(value))
        for name, member in value.items():
            if rule.names and not self.holds(rule.names, name):
                yield (name,), "propertyNames", "is not allowed as a name", rule.schema
            declared = rule.declaring(name, self.meter)
            for sub in declared:
                if faults := self._apply(sub, member, None):
                    yield from self._below(name, faults)
            if rule.additional and not declared:
                yield from self._undeclared(rule, rule.additional, name, value)
            if seen is not None and (declared or rule.additional):
                seen.add(name)

    def _array(self, rule: Rule, value: list[Any], seen: Seen) -> Iterator[Found]:
        covered = len(value) if rule.items else min(len(value), len(rule.leading))
        for index, (sub, item) in enumerate(zip(rule.leading, value, strict=False)):
            if faults := self._apply(sub, item, None):
                yield from self._below(index, faults)
        if rule.items:
            self.meter.spend(100 * covered)
            passed: set[int] = set()
            for index in range(len(rule.leading), covered):
                # Only repeats can fill a request with tens of thousands of items, and small integers share one id.
                if id(item := value[index]) not in passed:
                    self.meter.spend(150)
                    if faults := self._apply(rule.items, item, None):
                        yield from self._below(index, faults)
                    elif len(passed) < 256:
                        passed.add(id(item))
        if seen is not None:
            self.meter.spend(50 * covered)
            seen.update(range(covered))
        if rule.contains and (problem := self._count_problem(*rule.contains, value, seen)):
            yield (), "contains", problem, rule.schema

    def _count_problem(self, wanted: Rule, least: Any, most: Any, value: list[Any], seen: Seen) -> str | None:
        count = 0
        for index, item in enumerate(value):
            if count >= least and most >= len(value) and seen is None:
                break
            if self.holds(wanted, item):
                count += 1
                if seen is not None:
                    seen.add(index)
        if least <= count <= most:
            return None
        return f"has too {'few' if count < least else 'many'} items of the form that `contains` describes"
