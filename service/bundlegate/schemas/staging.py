"""Rules that a schema names with `x-rule`, and stages with `x-severity: warning`. The generator imports this."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bundlegate.schemas.evaluation import Evaluation, Found, Seen
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.rules import Rule
from bundlegate.schemas.walking import Schema, walk

RULE, SEVERITY = "x-rule", "x-severity"
_DEMANDS_NOTHING = frozenset(
    [
        "$schema",
        "$id",
        "$anchor",
        "$dynamicAnchor",
        "$comment",
        "$defs",
        "definitions",
        "title",
        "description",
        "default",
    ]
)


def is_staged(schema: Schema) -> bool:
    return schema.get(SEVERITY) == "warning"


def demands(schema: Schema) -> list[str]:
    """The keywords that are neither annotations nor a place for others to refer to."""
    return [keyword for keyword in schema if keyword not in _DEMANDS_NOTHING and not keyword.startswith("x-")]


def enforced(schema: Schema) -> Schema:
    """A copy in which each staged subschema accepts anything."""
    schema = copy.deepcopy(schema)
    for _, node in walk(schema):
        for keyword in demands(node) if is_staged(node) else ():
            del node[keyword]
    return schema


class Breach(NamedTuple):
    """A fault, with the nearest rule that is named on the way to it."""

    fault: Fault
    rule: str | None = None
    description: str | None = None


class _Named(dict[str, Any]):
    """A fault's subschema, which carries the rule outwards."""

    rule: str | None = None
    description: str | None = None


class NamingEvaluation(Evaluation):
    def breaches(self, rule: Rule, value: Any) -> Iterator[Breach]:
        """Raises TooCostlyError and RecursionError."""
        for path, keyword, problem, schema in self._apply(rule, value, None):
            names = (schema.rule, schema.description) if isinstance(schema, _Named) else ()
            yield Breach(Fault(path, keyword, problem, schema), *names)

    def _apply(self, rule: Rule, value: Any, seen: Seen) -> Iterable[Found]:
        found = super()._apply(rule, value, seen)
        if not (found and self._explaining):
            return found
        # A rule that is only a reference has been skipped, and it may be the one with the name.
        passed = [rule]
        while passed[-1].same_as:
            passed.append(passed[-1].all_of[0])
        for each in reversed(passed):
            if RULE in each.schema or SEVERITY in each.schema:
                found = _under(each.schema, found)
        return found


def _under(holder: Schema, faults: Iterable[Found]) -> Iterator[Found]:
    for path, keyword, problem, schema in faults:
        named = schema if isinstance(schema, _Named) else _Named(schema)
        if named.rule is None:
            named.rule, named.description = holder.get(RULE), named.description or holder.get("description")
        yield path, keyword, problem, named
