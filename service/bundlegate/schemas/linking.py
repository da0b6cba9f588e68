"""Makes the rules of a schema: its references are followed, and its dialects become one."""

import functools
import math
from collections.abc import Callable
from typing import Any

from bundlegate.schemas import patterns
from bundlegate.schemas.checks import ASSERTIONS, CONTENT
from bundlegate.schemas.references import Node, ReferenceGraph
from bundlegate.schemas.rules import ALL_KINDS, ALWAYS, NEVER, Choice, Rule
from bundlegate.schemas.walking import Schema

_MAX_COPIES = 2000
_OF_OBJECTS = frozenset(
    [
        *["required", "properties", "patternProperties", "additionalProperties", "propertyNames"],
        *["dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"],
    ]
)
_OF_ARRAYS = frozenset(["prefixItems", "items", "contains", "unevaluatedItems"])
_APPLICATORS = _OF_OBJECTS | _OF_ARRAYS | {"anyOf", "oneOf", "not", "if"}
Scope = frozenset[tuple[Any, Node]]
"""Each dynamic anchor that is in scope, with the outermost subschema that has it."""


class TooManyScopesError(Exception):
    """A subschema gets one rule for each dynamic scope in which it is reached, and there would be too many."""


class Linker:
    def __init__(self, graph: ReferenceGraph, *, assert_formats: bool) -> None:
        self._graph, self._assert_formats = graph, assert_formats
        self._anchors: dict[int, dict[Any, Node]] = {}
        for node in graph.nodes:
            for anchor in filter(None, [node.schema.get("$dynamicAnchor"), node.schema.get("$recursiveAnchor")]):
                self._anchors.setdefault(id(node.resource), {})[anchor] = node
        self._rules: dict[tuple[Node, Scope], Rule] = {}
        self._pending: list[tuple[Rule, Node, Scope]] = []
        self.rules: list[Rule] = []
        self.root = self._rule(graph.nodes[0].schema, frozenset())
        for rule, node, scope in self._pending:
            self._fill(rule, node, scope)
        for rule in self.rules:
            _shorten(rule)
        for choice in (choice for rule in self.rules for choice in rule.choices):
            choice.index()

    def by_node(self) -> dict[Node, Rule]:
        """One rule for each subschema that the root reaches."""
        return {node: rule for (node, _), rule in self._rules.items()}

    def _new_rule(self, schema: Schema) -> Rule:
        self.rules.append(Rule(schema, str(len(self.rules))))
        return self.rules[-1]

    def _requiring(self, names: list[str]) -> Rule:
        rule = self._new_rule({})
        rule.required, rule.nested_kinds = tuple(names), frozenset([dict])
        return rule

    def _rule(self, schema: Any, scope: Scope) -> Rule:
        if isinstance(schema, bool):
            return ALWAYS if schema else NEVER
        if not isinstance(schema, dict):
            raise ValueError("a subschema is neither an object nor a boolean")
        node = self._graph.node_of(schema)
        if anchors := self._anchors.get(id(node.resource)):
            scope = frozenset((anchors | dict(scope)).items())
        if (node, scope) not in self._rules:
            if len(self._rules) > len(self._graph.nodes) + _MAX_COPIES:
                raise TooManyScopesError
            self._rules[node, scope] = self._new_rule(node.applied())
            self._pending.append((self._rules[node, scope], node, scope))
        return self._rules[node, scope]

    def _fill(self, rule: Rule, node: Node, scope: Scope) -> None:
        schema = rule.schema
        keywords = sorted((key for key in schema if key in ASSERTIONS), key=lambda key: key != "type")
        rule.assertions = {key: schema[key] for key in keywords if key != "format" or self._assert_formats}
        if content := {key: schema[key] for key in CONTENT if key in schema}:
            rule.assertions[next(iter(content))] = content
        targets = [_landing(schema[key], key, target, scope) for key, target in node.targets.items() if key in schema]
        link = functools.partial(self._rule, scope=scope)
        _fill_in_place(rule, schema, targets, link)
        _fill_object(rule, schema, lambda sub: self._requiring(sub) if isinstance(sub, list) else link(sub))
        _fill_array(rule, schema, link)
        if rule.all_of or rule.choices or rule.forbidden or rule.condition:
            rule.nested_kinds = ALL_KINDS


def _landing(reference: str, keyword: str, target: Any, scope: Scope) -> Any:
    """The schema that a reference leads to. For a dynamic one, that depends on the scope."""
    if keyword == "$ref" or isinstance(target, bool):
        return target
    anchor = True if keyword == "$recursiveRef" else reference.partition("#")[2]
    is_dynamic = anchor in (target.get("$dynamicAnchor"), target.get("$recursiveAnchor"))
    return next((node.schema for name, node in scope if is_dynamic and name == anchor), target)


def _fill_in_place(rule: Rule, schema: Schema, targets: list[Any], link: Callable[[Any], Rule]) -> None:
    if parts := [*targets, *schema.get("allOf", ())]:
        rule.all_of = tuple(map(link, parts))
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            rule.choices += (Choice(keyword, tuple(map(link, schema[keyword]))),)
    if "not" in schema:
        rule.forbidden = link(schema["not"])
    if "if" in schema:
        rule.condition = (link(schema["if"]), link(schema.get("then", True)), link(schema.get("else", True)))


def _fill_object(rule: Rule, schema: Schema, link: Callable[[Any], Rule]) -> None:
    if _OF_OBJECTS.isdisjoint(schema):
        return
    rule.nested_kinds |= {dict}
    rule.required = tuple(schema.get("required", ()))
    rule.properties = {name: link(sub) for name, sub in schema.get("properties", {}).items()}
    rule.patterned = tuple(
        (patterns.compiled(key), link(sub)) for key, sub in schema.get("patternProperties", {}).items()
    )
    rule.additional = link(schema["additionalProperties"]) if "additionalProperties" in schema else None
    rule.names = link(schema["propertyNames"]) if "propertyNames" in schema else None
    rule.dependent = tuple(
        (name, link(sub))
        for keyword in ("dependencies", "dependentRequired", "dependentSchemas")
        for name, sub in schema.get(keyword, {}).items()
    )
    if "unevaluatedProperties" in schema:
        rule.unevaluated = {dict: link(schema["unevaluatedProperties"])}


def _fill_array(rule: Rule, schema: Schema, link: Callable[[Any], Rule]) -> None:
    if _OF_ARRAYS.isdisjoint(schema):
        return
    rule.nested_kinds |= {list}
    leading, rest = schema.get("prefixItems", ()), schema.get("items")
    if isinstance(rest, list):
        leading, rest = rest, schema.get("additionalItems")
    rule.leading, rule.items = tuple(map(link, leading)), None if rest is None else link(rest)
    if "contains" in schema:
        rule.contains = (link(schema["contains"]), schema.get("minContains", 1), schema.get("maxContains", math.inf))
    if "unevaluatedItems" in schema:
        rule.unevaluated = {**rule.unevaluated, list: link(schema["unevaluatedItems"])}


def _shorten(rule: Rule) -> None:
    """Notes where a rule that is only a reference leads."""
    target = rule
    while len(target.all_of) == 1 and not target.assertions and _APPLICATORS.isdisjoint(target.schema):
        target = target.all_of[0]
    if target is not rule:
        rule.same_as = target
