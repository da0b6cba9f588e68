"""What is valid in a tool's schema, and yet a mistake or more than real clients can take."""

from collections.abc import Iterator
from typing import Any

from bundlegate.check.spelling import KEYWORDS, misspelt
from bundlegate.findings import Finding, Place
from bundlegate.jsontext import Path, shown
from bundlegate.schemas.walking import IN_PLACE, Schema, children, walk

_COMPOSITION = ("anyOf", "oneOf", "allOf")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_HOLD_NUMBERS = {"const", "enum", "default", "examples", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_MAX_EXACT = 2**53
_LOST = "Some clients lose the tool over that."


def mistakes(schema: Schema, at: Place) -> Iterator[Finding]:
    for path, node in walk(schema):
        yield from misspelt(node, KEYWORDS, path, at)
        if node.get("nullable") is True and not _allows_null(node.get("type")):
            yield at.warning(
                "openapi-nullable", (*path, "nullable"), "does nothing in JSON Schema. Allow null with anyOf."
            )
    for together in _by_value(schema):
        yield from _undeclared(together, at)


def unportable(schema: Schema, at: Place) -> Iterator[Finding]:
    """What troubles a client in any schema that it is shown."""
    for path, node in walk(schema):
        for name, member in _properties(node).items():
            if isinstance(member, bool):
                problem = "is a boolean, where clients before MCP 2026 want an object. Write a schema object."
                yield at.warning("boolean-schema", (*path, "properties", name), problem)
        for keyword, value in node.items():
            if keyword in _HOLD_NUMBERS and _has_unsafe_integer(value):
                yield at.warning(
                    "unsafe-integer", (*path, keyword), "has an integer past 2^53, which JavaScript clients round."
                )


def unportable_input(schema: Schema, at: Place) -> Iterator[Finding]:
    """What troubles a client only in the schema that it hands to a model."""
    for keyword in _COMPOSITION:
        if keyword in schema:
            yield at.warning(
                "root-composition", (keyword,), f"is at the root. {_LOST} Move the choice into a property."
            )
    for path, node in walk(schema):
        if "$ref" in node:
            yield at.warning("schema-ref", (*path, "$ref"), f"is a reference. {_LOST} Write its target in place.")
        if isinstance(node.get("type"), list):
            yield at.warning("type-list", (*path, "type"), f"is a list. {_LOST} Give one type.")
    for together in _by_value(schema):
        objects = [path for path, node in together if node.get("type") == "object"]
        if objects and not any(_describes_members(node, nested=bool(objects[0])) for _, node in together):
            problem = f'is an object without properties. {_LOST} Declare them, or write "properties": {{}}.'
            yield at.warning("object-without-properties", objects[0], problem)


def _by_value(schema: Schema) -> Iterator[list[tuple[Path, Schema]]]:
    """The subschemas in groups that apply to one value: each with its `allOf` branches, its `then` and so on."""
    groups: list[list[tuple[Path, Schema]]] = [[((), schema)]]
    for group in groups:
        for path, node in group:
            for steps, child in children(node):
                if steps[0] == "not":  # it describes what is not sent
                    continue
                if steps[0] in IN_PLACE:
                    group.append(((*path, *steps), child))
                else:
                    groups.append([((*path, *steps), child)])
        yield group


def _undeclared(together: list[tuple[Path, Schema]], at: Place) -> Iterator[Finding]:
    nodes = [node for _, node in together]
    if any(keyword in node for node in nodes for keyword in (*_REFERENCES, "patternProperties")):
        return
    # A bare `required` only adds a condition to an object that is declared elsewhere.
    if not any("properties" in node or "type" in node for node in nodes):
        return
    declared = {name for node in nodes for name in _properties(node)}
    for path, node in together:
        for index, name in enumerate(names if isinstance(names := node.get("required"), list) else ()):
            if isinstance(name, str) and name not in declared:
                problem = f"names {shown(name)}, which is not among the properties. Declare it, or correct the name."
                yield at.warning("required-not-declared", (*path, "required", index), problem)


def _describes_members(node: Schema, *, nested: bool) -> bool:
    is_map = "patternProperties" in node or isinstance(node.get("additionalProperties"), dict)
    return "properties" in node or "$ref" in node or (nested and is_map)


def _properties(node: Schema) -> dict[str, Any]:
    return properties if isinstance(properties := node.get("properties"), dict) else {}


def _allows_null(declared: Any) -> bool:
    return declared == "null" or (isinstance(declared, list) and "null" in declared)


def _has_unsafe_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_unsafe_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _MAX_EXACT
