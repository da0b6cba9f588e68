"""Repairs the two ways in which honest values miss a schema: a null for nothing, and JSON inside a string."""

import operator
from decimal import Decimal
from typing import Any

from bundlegate.core.jsontext import JsonError
from bundlegate.core.memory import Account, MemoryBudget, OverBudgetError
from bundlegate.core.payloads import read_payload
from bundlegate.schemas.native import Holds
from bundlegate.schemas.rules import Choice, Rule

_MAX_DEPTH_IN_STRING = 32
_MAX_INTEGER_DIGITS = 20
# The memory budget was charged for the strings, and not for the values that they become, so those have a limit.
_MAX_DECODED_BYTES = 16 << 20


class Mender:
    def __init__(self, holds: Holds, *, reads_strings: bool) -> None:
        self._holds, self._reads_strings = holds, reads_strings
        self._decoded = Account(MemoryBudget(_MAX_DECODED_BYTES))

    def mended(self, rule: Rule, value: Any, required: frozenset[str] = frozenset()) -> Any:
        """A mended copy, or the same object if there is nothing to mend.

        `required` has the names that other rules demand of the same object. Their nulls are never dropped.
        """
        rule = rule.same_as or rule
        if type(value) is str and self._reads_strings:
            return value if self._holds(rule, value) else self._read(rule, value)
        if type(value) not in (dict, list) or type(value) not in rule.nested_kinds:
            return value
        parts = rule.certain()
        required = required.union(*(part.required for part in parts))
        for part in parts:
            value = self._object(part, value, required) if type(value) is dict else self._array(part, value)
        for part in parts:
            for choice in part.choices:
                value = self._chosen(choice, value, required)
            if part.condition:
                test, then, otherwise = part.condition
                value = self.mended(then if self._holds(test, value) else otherwise, value, required)
            for name, dependent in part.dependent if type(value) is dict else ():
                value = self.mended(dependent, value, required) if name in value else value
        return value

    def _read(self, rule: Rule, text: str) -> Any:
        try:
            value = read_payload(text.encode(), _MAX_DEPTH_IN_STRING, self._decoded).value
        except (JsonError, OverBudgetError):
            return text
        if value is None or type(value) is str:
            return text
        # Jackson's and Go's integers may refuse 5.0 and 1E+2.
        if type(value) is Decimal and value == value.to_integral_value() and rule.names_type("integer"):
            if value.adjusted() >= _MAX_INTEGER_DIGITS:
                return text
            value = int(value)
        value = self.mended(rule, value)
        return value if self._holds(rule, value) else text

    def _chosen(self, choice: Choice, value: Any, required: frozenset[str]) -> Any:
        branches = choice.candidates(value)
        if len(branches) == 1:
            return self.mended(branches[0], value, required)
        if any(self._holds(branch, value) for branch in branches):
            return value
        attempts = ((branch, self.mended(branch, value, required)) for branch in branches)
        return next((attempt for branch, attempt in attempts if self._holds(branch, attempt)), value)

    def _object(self, rule: Rule, value: dict[str, Any], required: frozenset[str]) -> dict[str, Any]:
        kept, changed = {}, False
        for name, member in value.items():
            subs = rule.declaring(name) or ([rule.additional] if rule.additional else [])
            if member is None and name not in required and not all(self._holds(sub, None) for sub in subs):
                changed = True
                continue
            kept[name] = member
            for sub in subs:
                kept[name] = self.mended(sub, kept[name])
            changed |= kept[name] is not member
        return kept if changed else value

    def _array(self, rule: Rule, value: list[Any]) -> list[Any]:
        items = [self.mended(sub, item) for sub, item in zip(rule.leading, value, strict=False)]
        rest = value[len(items) :]
        items += [self.mended(rule.items, item) for item in rest] if rule.items else rest
        return value if all(map(operator.is_, items, value)) else items
