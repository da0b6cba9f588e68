"""Turns a schema into a validator, and makes up for the two places where the validator differs from our rules."""

import copy
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from bundlegate.jsontext import encode
from bundlegate.schemas.faults import MASK
from bundlegate.schemas.walking import Schema, walk

DEFAULT_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_VALIDATORS: dict[str, type[jsonschema_rs.Validator]] = {
    DEFAULT_DIALECT: jsonschema_rs.Draft202012Validator,
    "https://json-schema.org/draft/2019-09/schema": jsonschema_rs.Draft201909Validator,
    "http://json-schema.org/draft-07/schema": jsonschema_rs.Draft7Validator,
}
_DIALECTS = {uri.partition(":")[2]: uri for uri in _VALIDATORS}
# The validator compares a fraction with a bound such as 100.0, or one past 2^53, as doubles.
_INEXACT_BOUND = re.compile(rb'imum":-?(?:\d{16}|\d+[.eE])')


def dialect_of(schema: Schema, inherited: str = DEFAULT_DIALECT) -> str | None:
    declared = schema.get("$schema", inherited)
    return _DIALECTS.get(declared.removesuffix("#").partition(":")[2]) if isinstance(declared, str) else None


def validator_for(schema: Schema, *, assert_formats: bool = False) -> jsonschema_rs.Validator:
    dialect = dialect_of(schema) or DEFAULT_DIALECT
    if "$schema" in schema:
        schema = {**schema, "$schema": dialect}
    text = encode(schema)
    if b'"$ref"' in text:
        schema = _with_escaped_references(schema)
    keywords = _EXACT_BOUNDS if _INEXACT_BOUND.search(text) else None
    return _VALIDATORS[dialect](schema, validate_formats=assert_formats, offline=True, mask=MASK, keywords=keywords)


def _with_escaped_references(schema: Schema) -> Schema:
    """Generators write `#/$defs/주소` and `#/$defs/List<Item>`, which the validator wants percent-encoded."""
    schema = copy.deepcopy(schema)
    for _, node in walk(schema):
        if isinstance(reference := node.get("$ref"), str):
            document, mark, fragment = reference.partition("#")
            node["$ref"] = document + mark + quote(fragment, safe="/?%:@!$&'()*+,;=")
    return schema


def _bound(holds: Callable[[Any, Any], bool], wording: str) -> type:
    class Bound:
        def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
            if type(value) not in (int, float, Decimal):
                raise ValueError("a bound must be a number")
            self._limit = Decimal(str(value))

        def validate(self, instance: Any) -> None:
            if type(instance) in (int, float, Decimal) and not holds(instance, self._limit):
                raise ValueError(f"the value must be {wording} {self._limit}")

    return Bound


_EXACT_BOUNDS: dict[str, Any] = {
    "minimum": _bound(operator.ge, "at least"),
    "maximum": _bound(operator.le, "at most"),
    "exclusiveMinimum": _bound(operator.gt, "more than"),
    "exclusiveMaximum": _bound(operator.lt, "less than"),
}
