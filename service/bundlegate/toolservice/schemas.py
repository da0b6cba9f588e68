"""Rewrites pydantic's JSON Schemas into a form that every client accepts and that passes `check --strict`."""

import copy
from math import inf
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema

from bundlegate.schemas.walking import Schema, children, walk

_DEFINITIONS = "#/$defs/"
_DECIMAL_TEXT = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$"


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        """Replaces pydantic's pattern for a decimal, whose lookahead not every regular expression engine supports."""
        if self.mode == "serialization":
            return {"type": "string"}
        numbers = [each for each in super().decimal_schema(schema)["anyOf"] if each["type"] == "number"]
        return {"anyOf": [*numbers, {"type": "string", "pattern": _DECIMAL_TEXT}]}


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode, descriptions: dict[str, str] | None = None) -> Schema:
    """Returns the type's schema. `descriptions` are used for the properties that have none of their own."""
    schema = adapter.json_schema(mode=mode, schema_generator=_Generator)
    for name, description in (descriptions or {}).items():
        if description and name in schema["properties"]:
            schema["properties"][name].setdefault("description", description)
    definitions = schema.pop("$defs", {})
    for named in (schema, *definitions.values()):
        named.pop("title", None)
    _inline(schema, definitions, frozenset())
    if any("$ref" in node for _, node in walk(schema)):  # Only a recursive type still has references.
        schema["$defs"] = definitions
    for _, node in walk(schema):
        _make_portable(node, mode)
    return schema


def _inline(node: Schema, definitions: dict[str, Schema], enclosing: frozenset[str]) -> None:
    while (name := node.get("$ref", "").removeprefix(_DEFINITIONS)) in definitions and name not in enclosing:
        del node["$ref"]
        node.update(copy.deepcopy(definitions[name]) | node)
        enclosing |= {name}
    for _, child in children(node):
        _inline(child, definitions, enclosing)


def _make_portable(node: Schema, mode: JsonSchemaMode) -> None:
    node.pop("discriminator", None)  # This OpenAPI keyword points at definitions that have been inlined.
    if node.get("type") == "object" and not isinstance(node.get("additionalProperties"), dict):
        node.setdefault("properties", {})
    # Defaults such as `name: str = None` and `limit: float = inf` only mean "absent", and are not valid values.
    if node.get("default", 0) in (None, inf, -inf) and node.get("type", "null") != "null":
        del node["default"]
    if "enum" in (keys := node.get("propertyNames", {})):  # In JSON, even the keys of an IntEnum are strings.
        keys.update(type="string", enum=list(map(str, keys["enum"])))
    if places := node.pop("prefixItems", None):
        kinds = [*places, *([node["items"]] if isinstance(node.get("items"), dict) else [])]
        distinct = [kind for index, kind in enumerate(kinds) if kind not in kinds[:index]]
        node["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
        if len(distinct) > 1:
            order = ", ".join(place.get("title") or place.get("type", "a value") for place in places)
            node["description"] = f"{node.get('description', '')} In this order: {order}.".lstrip()
    if node.get("type") == "array":
        node.setdefault("items", {})
    # These formats require a UTC offset, which a Python time may lack.
    if mode == "serialization" and node.get("format") in ("date-time", "time"):
        del node["format"]
