"""Admits a tool's schema and compiles it, once."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs
from msgspec import Struct

from bundlegate.findings import Finding, Place
from bundlegate.jsontext import Path, depth, dotted, encode, value_at
from bundlegate.schemas.compiling import DEFAULT_DIALECT, dialect_of, validator_for
from bundlegate.schemas.faults import MASK, Fault, faults_of
from bundlegate.schemas.references import ReferenceGraph
from bundlegate.schemas.walking import UNEVALUATED, Schema, walk
from bundlegate_contract.config_schema import Limits

_MAY_FAN_OUT = re.compile(rb'"(?:\$ref|\$dynamicRef|\$recursiveRef|unevaluatedProperties|unevaluatedItems)"')
# The validator remembers its verdicts on recursive references, except where one of these is at work.
_UNREMEMBERED = UNEVALUATED | {"$dynamicRef", "$recursiveRef"}
# The validator recurses on the native stack, and an overflow there would end the process.
_MAX_CHAIN = 1000
_MAX_CHAIN_IN_PLACE = 100
# Listing faults costs some 100 times more than the verdict, and nothing is remembered while it runs.
_MAX_EXPLAINED_BYTES = 64 * 1024
_MAX_EXPLAINED_FAN_OUT = 50
_MAX_FAULTS_SHOWN = 50
# What generators for OpenAPI 3.0 and older drafts write.
_HINTS: dict[tuple[str | int, type], str] = {
    ("required", bool): "List the property's name in the `required` of the object that holds it.",
    ("exclusiveMinimum", bool): "Write the bound itself here, in place of `minimum`.",
    ("exclusiveMaximum", bool): "Write the bound itself here, in place of `maximum`.",
    ("items", list): "For a tuple use `prefixItems`, or declare draft-07 in `$schema`.",
}


class ToolSchema(Struct, frozen=True, gc=False):
    validator: jsonschema_rs.Validator
    graph: ReferenceGraph | None = None

    def mismatch(self, value: Any) -> str | None:
        """A line for each bad field, or None if the value is valid."""
        if self.validator.is_valid(value):
            return None
        faults = self.faults(value)
        lines = [f"- {dotted(fault.path) or 'the whole value'} {fault.problem}" for fault in faults]
        if len(lines) > _MAX_FAULTS_SHOWN:
            lines[_MAX_FAULTS_SHOWN:] = [f"- and {len(lines) - _MAX_FAULTS_SHOWN} more"]
        return "\n".join(line[:600] for line in lines)

    def faults(self, value: Any) -> list[Fault]:
        if self.graph and self.graph.fans_out_beyond(_MAX_EXPLAINED_FAN_OUT, depth(value)):
            return [Fault((), "", "does not match, and is nested too deeply to name the field")]
        try:
            if len(encode(value)) > _MAX_EXPLAINED_BYTES:
                self.validator.validate(value)
            return faults_of(self.validator.iter_errors(value), value)
        except jsonschema_rs.ValidationError as first:
            return faults_of([first], value)


def admit_schema(
    schema: Schema, text: bytes, limits: Limits, at: Place, *, assert_formats: bool = False
) -> ToolSchema | list[Finding]:
    """`text` is the encoded schema: a search in it spares most schemas a walk."""
    if b'"$schema"' in text and (findings := list(_unknown_dialects(schema, at))):
        return findings
    dialect = dialect_of(schema) or DEFAULT_DIALECT
    try:
        graph = ReferenceGraph(schema, dialect) if _MAY_FAN_OUT.search(text) else None
        if not (findings := list(_bad_references(graph, limits, at)) if graph else []):
            return ToolSchema(
                validator_for(schema, assert_formats=assert_formats), graph if graph and graph.recursive else None
            )
    except (ValueError, TypeError, AttributeError, jsonschema_rs.ReferencingError) as error:
        # The compiler stops at its first fault, and the graph at a keyword of the wrong shape.
        return [*_invalid_keywords(schema, dialect, at), *_invalid_patterns(schema, at)] or [_uncompilable(error, at)]
    return [*_invalid_keywords(schema, dialect, at), *_invalid_patterns(schema, at), *findings]


def _uncompilable(error: Exception, at: Place) -> Finding:
    place = tuple(error.instance_path) if isinstance(error, jsonschema_rs.ValidationError) else ()
    reason = str(error).partition("\n")[0].replace(MASK, "it")[:300]
    return at.error("invalid-schema", place, f"cannot be compiled: {reason}.")


def _unknown_dialects(schema: Schema, at: Place) -> Iterator[Finding]:
    for path, node in walk(schema):
        if dialect_of(node) is None:
            problem = "must name JSON Schema 2020-12, 2019-09 or draft-07. Leave it out for 2020-12."
            yield at.error("unsupported-dialect", (*path, "$schema"), problem)


@cache
def _metaschema(dialect: str) -> jsonschema_rs.Validator:
    return validator_for({"$schema": dialect, "$ref": dialect})


def _invalid_keywords(schema: Schema, dialect: str, at: Place) -> list[Finding]:
    faults = faults_of(_metaschema(dialect).iter_errors(schema), schema)
    problems: dict[Path, Finding] = {}
    for fault in faults:
        value = value_at(schema, fault.path)
        hint = _HINTS.get((fault.path[-1], type(value)), "") if fault.path else ""
        problem = f"{fault.problem}. {hint or f'The dialect is {dialect}.'}"
        problems.setdefault(fault.path, at.error("invalid-schema", fault.path, problem))
    return list(problems.values())


def _invalid_patterns(schema: Schema, at: Place) -> Iterator[Finding]:
    for path, node in walk(schema):
        patterns: list[tuple[Path, Any]] = [(("pattern",), node.get("pattern"))]
        if isinstance(keyed := node.get("patternProperties"), dict):
            patterns += [(("patternProperties", key), key) for key in keyed]
        for steps, pattern in patterns:
            if isinstance(pattern, str) and not _compiles(pattern):
                yield at.error("invalid-schema", (*path, *steps), "is not a regular expression. Use ECMA-262 syntax.")


def _compiles(pattern: str) -> bool:
    try:
        validator_for({"pattern": pattern})
    except jsonschema_rs.ValidationError:
        return False
    return True


def _bad_references(graph: ReferenceGraph, limits: Limits, at: Place) -> Iterator[Finding]:
    for path in graph.unresolved:
        yield at.error("unresolved-ref", path, "does not resolve inside this schema, and is never fetched. Use $defs.")
    if graph.loop:
        yield at.error(
            "ref-loop", graph.loop.path, "refers back to itself without descending into the value. Break the loop."
        )
        return
    limit = limits.max_schema_fan_out
    if graph.longest_chain(in_place=False) > _MAX_CHAIN or graph.longest_chain(in_place=True) > _MAX_CHAIN_IN_PLACE:
        problem = f"chains over {_MAX_CHAIN} subschemas, or over {_MAX_CHAIN_IN_PLACE} on one value. Flatten it."
        yield at.error("ref-fan-out", (), problem)
    elif graph.fan_out() > limit + len(graph.nodes) or (
        graph.recursive
        and any(_UNREMEMBERED.intersection(node.schema) for node in graph.nodes)
        and graph.fans_out_beyond(limit, limits.max_json_depth)
    ):
        problem = (
            f"applies over {limit} subschemas to one value (limits.maxSchemaFanOut). "
            "Repeat fewer $refs, and nest fewer unevaluatedProperties or unevaluatedItems."
        )
        yield at.error("ref-fan-out", (), problem)
