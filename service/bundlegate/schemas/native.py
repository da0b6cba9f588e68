"""jsonschema-rs: with our own checks where its are inexact or slow, and with a bound on what a verdict costs."""

import math
import re
from collections.abc import Iterable
from functools import cache
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from bundlegate.schemas import patterns
from bundlegate.schemas.checks import BOUNDS, check_of, type_names
from bundlegate.schemas.faults import MASK
from bundlegate.schemas.meter import UNMETERED
from bundlegate.schemas.references import Node, ReferenceGraph
from bundlegate.schemas.walking import UNEVALUATED, Schema, walk

VALIDATORS: dict[str, type[jsonschema_rs.Validator]] = {
    "https://json-schema.org/draft/2020-12/schema": jsonschema_rs.Draft202012Validator,
    "https://json-schema.org/draft/2019-09/schema": jsonschema_rs.Draft201909Validator,
    "http://json-schema.org/draft-07/schema": jsonschema_rs.Draft7Validator,
}
RECURSION_DEPTH = 10
"""The bound of a recursive schema holds for values up to this deep."""
# Theirs compares a fraction with a bound such as 100.0, or one past 2^53, as doubles.
_INEXACT_BOUND = re.compile(rb'imum":-?(?:\d{16}|\d+[.eE])')
# Theirs compares numbers one by one, as fractions of any length.
_NOT_ONLY_TEXT = re.compile(rb'"enum":\[(?:(?:"(?:[^"\\]|\\.)*+"|null),?)*+[^\]]|"const":[^"tfn]')
_CALLBACK_PRICE = 450
_NO_BOUND = 10**12
_PRICES = {"$ref": 60, "$dynamicRef": 60, "$recursiveRef": 60, "enum": 60, "const": 150, "contains": 30}
_PRICES |= {"minLength": 40, "maxLength": 40, "additionalProperties": 40, "propertyNames": 200, "properties": 40}
_PRICES |= {"contentEncoding": 300, "contentMediaType": 1000}
_PRICES |= dict.fromkeys(BOUNDS, 300) | dict.fromkeys(UNEVALUATED, 150)
_LISTS = ("required", "allOf", "anyOf", "oneOf", "dependencies", "dependentRequired", "dependentSchemas")


def replaced_keywords(text: bytes, *, assert_formats: bool) -> tuple[str, ...]:
    names = [name for name in ("pattern", "uniqueItems", "multipleOf") if b'"%s"' % name.encode() in text]
    names += BOUNDS if _INEXACT_BOUND.search(text) else ()
    names += ("enum", "const") if _NOT_ONLY_TEXT.search(text) else ()
    names += ["format"] if assert_formats else []
    # These read patterns in their own way, so such a schema is compiled only to learn whether it is valid.
    names += ("patternProperties", "additionalProperties", *UNEVALUATED) if b'"patternProperties"' in text else ()
    return tuple(names)


def own_keywords(names: Iterable[str]) -> dict[str, Any] | None:
    return {name: _keyword(name) for name in names} or None


@cache
def _keyword(name: str) -> type:
    class Keyword:
        __slots__ = ("_check",)

        def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
            self._check = check_of(name, value)

        def validate(self, instance: Any) -> None:
            if (check := self._check) and type(instance) in check.kinds and not check.holds(instance, UNMETERED):
                raise ValueError

    return Keyword


def compile_native(schema: Schema, dialect: str, replaced: tuple[str, ...]) -> jsonschema_rs.Validator:
    if "$schema" in schema:
        schema = {**schema, "$schema": dialect}
    return VALIDATORS[dialect](schema, validate_formats=False, offline=True, mask=MASK, keywords=own_keywords(replaced))


def escape_references(schema: Schema) -> None:
    """Generators write `#/$defs/주소` and `#/$defs/List<Item>`, which the validator wants percent-encoded."""
    for _, node in walk(schema):
        if isinstance(reference := node.get("$ref"), str):
            document, mark, fragment = reference.partition("#")
            node["$ref"] = document + mark + quote(fragment, safe="/?%:@!$&'()*+,;=")


def price_per_unit(graph: ReferenceGraph, used: set[Node], replaced: tuple[str, ...]) -> int:
    """A verdict costs at most this for each of the value's `units`."""
    if "patternProperties" in replaced:
        return _NO_BOUND
    prices = {node: _price(node.applied(), replaced) for node in used}
    return graph.heaviest_path(prices, RECURSION_DEPTH)


def units(text: bytes) -> int:
    """At least the values in this JSON, with more for length, and for exponents, which theirs spells out."""
    return 1 + text.count(b",") + text.count(b"[") + text.count(b"{") + len(text) // 32 + 80 * text.count(b"E-")


def _price(schema: Schema, replaced: tuple[str, ...]) -> int:
    price: float = 25
    for keyword, argument in schema.items():
        if keyword in replaced:
            check = check_of(keyword, argument)
            price += _CALLBACK_PRICE + (check.price if check else 0)
            price += patterns.compiled(argument).price if keyword == "pattern" else 0
        elif keyword in _LISTS and isinstance(argument, list | dict):
            needed = argument.values() if isinstance(argument, dict) else ()
            price += 20 * (len(argument) + sum(len(names) for names in needed if isinstance(names, list)))
        elif keyword == "type" and "integer" in type_names(argument):
            price += 200
        else:
            price += _PRICES.get(keyword, 0)
    return _NO_BOUND if price == math.inf else int(price)
