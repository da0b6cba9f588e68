"""The assertions of JSON Schema, which are the keywords that look at one value and hold no subschema.

This module words their faults. It also has the few checks that jsonschema-rs calls back as custom keywords, because
its own are inexact or slow.
"""

import decimal
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, NamedTuple

import jsonschema_rs

from bundlegate.core.jsontext import encode
from bundlegate.schemas import formats, patterns

Test = Callable[[Any], bool]

_NUMBERS: frozenset[type] = frozenset([int, Decimal, float])
TYPE_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
TYPE_NAMES |= dict.fromkeys(_NUMBERS, "number")
_MAX_PROBLEM_LENGTH = 400
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
_BOUNDS = {
    "minimum": (operator.ge, "less than the minimum"),
    "maximum": (operator.le, "greater than the maximum"),
    "exclusiveMinimum": (operator.gt, "less than or equal to the minimum"),
    "exclusiveMaximum": (operator.lt, "greater than or equal to the maximum"),
}
_SIZES = {
    "minLength": ("is shorter than", "character", "characters"),
    "maxLength": ("is longer than", "character", "characters"),
    "minItems": ("has less than", "item", "items"),
    "maxItems": ("has more than", "item", "items"),
    "minProperties": ("has less than", "property", "properties"),
    "maxProperties": ("has more than", "property", "properties"),
}
BOUNDS = frozenset(_BOUNDS)
CONTENT = ("contentEncoding", "contentMediaType")
"""Only draft-07 asserts these two. They are one assertion, since the media type is that of the decoded text."""
ASSERTIONS = BOUNDS | {*_SIZES, "type", "enum", "const", "multipleOf", "uniqueItems", "pattern", "format"}


class Check(NamedTuple):
    """One assertion of a subschema."""

    keyword: str
    holds: Test
    problem: str
    """It is empty for `type`, whose sentence depends on the value."""


def check_of(keyword: str, argument: Any) -> Check:
    holds = own_test(keyword, argument) or _library_test(keyword, argument)
    return Check(keyword, holds, _problem(keyword, argument)[:_MAX_PROBLEM_LENGTH])


def _library_test(keyword: str, argument: Any) -> Test:
    if keyword == "type":
        return _type_test(tuple(type_names(argument)))
    # Behind a reference the argument escapes the metaschema, as it does in the validator that gave the verdict.
    alone = {"$ref": "#/assertion", "assertion": {keyword: argument}}
    return jsonschema_rs.Draft202012Validator(alone, validate_formats=False).is_valid


@functools.lru_cache(maxsize=256)
def _type_test(names: tuple[str, ...]) -> Test:
    return jsonschema_rs.Draft202012Validator({"type": list(set(names))} if names else False).is_valid


def type_names(declared: str | list[str]) -> list[str]:
    return [declared] if isinstance(declared, str) else declared


def is_of_type(value: Any, names: list[str]) -> bool:
    return _type_test(tuple(name for name in names if name in (*TYPE_NAMES.values(), "integer")))(value)


def wrong_type(names: tuple[str, ...], value: Any) -> str:
    return _wrong_type(names, TYPE_NAMES.get(type(value)) or type(value).__name__)


@functools.lru_cache(maxsize=256)
def _wrong_type(names: tuple[str, ...], found: str) -> str:
    wanted = " or ".join([name for name in dict.fromkeys(names) if name != "null"] or names[:1])
    return f"must be of type {wanted}, not {found}"


def one_of(options: list[Any]) -> str:
    return f"must be one of {encode(options[:_MAX_PROBLEM_LENGTH]).decode()}"[:_MAX_PROBLEM_LENGTH]


def _problem(keyword: str, argument: Any) -> str:
    if keyword in _BOUNDS:
        return f"is {_BOUNDS[keyword][1]} of {_schema_number(argument)}"
    if keyword in _SIZES:
        wording, one, many = _SIZES[keyword]
        return f"{wording} {argument} {one if argument == 1 else many}"
    return _PROBLEMS[keyword](argument)


def _wrong_format(name: str) -> str:
    if name in formats.OF_NUMBERS:
        return f"does not fit the format {name}"
    return f'is not a "{name}"' + (f", such as {formats.EXAMPLES[name]}" if name in formats.EXAMPLES else "")


_PROBLEMS: dict[str, Callable[[Any], str]] = {
    "type": lambda _: "",
    "enum": one_of,
    "const": lambda value: f"must be {encode(value).decode()}",
    "multipleOf": lambda step: f"is not a multiple of {_schema_number(step)}",
    "uniqueItems": lambda _: "has non-unique elements",
    "pattern": lambda source: f'does not match "{source}"',
    "format": _wrong_format,
    **dict.fromkeys(CONTENT, lambda content: f"is not {' '.join(content.values())}"),
}


def own_test(keyword: str, argument: Any) -> Test | None:
    """Our test for an assertion, or None where that of jsonschema-rs is exact and quick."""
    # The library compares a fraction with a bound such as 100.0, or with one past 2^53, as two doubles.
    if keyword in _BOUNDS and not (type(argument) is int and abs(argument) < 10**15):
        compare, limit = _BOUNDS[keyword][0], _schema_number(argument)
        return _of_numbers(lambda number: compare(number, limit))
    # The library compares numbers one by one, as fractions of any length.
    if keyword in ("enum", "const"):
        options = argument if keyword == "enum" else [argument]
        return None if all(type(option) in (str, bool, type(None)) for option in options) else _among(options)
    if keyword == "uniqueItems" and argument:
        return _are_distinct
    if keyword == "multipleOf":
        step = Decimal(_schema_number(argument))
        return _of_numbers(lambda number: not _EXACT.remainder(number, step))
    if keyword == "pattern":
        pattern = patterns.compiled(argument)
        return lambda value: type(value) is not str or pattern.search(value)
    if keyword == "format":
        return _format_test(argument)
    return jsonschema_rs.Draft7Validator(argument).is_valid if keyword in CONTENT else None


def reads_all_digits(keyword: str, argument: Any) -> bool:
    """Whether our test for an assertion compares numbers exactly."""
    if keyword == "format":
        return argument in formats.OF_NUMBERS
    return keyword not in ("pattern", *CONTENT) and own_test(keyword, argument) is not None


def _format_test(name: str) -> Test | None:
    if fits := formats.OF_NUMBERS.get(name):
        return _of_numbers(fits)
    holds = formats.of_strings(name)
    return (lambda value: type(value) is not str or holds(value)) if holds else None


def _of_numbers(holds: Test) -> Test:
    return lambda value: type(value) not in _NUMBERS or holds(_exact(value))


def _schema_number(number: Any) -> Any:
    if type(number) not in _NUMBERS:
        raise ValueError("this keyword takes a number")
    # A long integer would be converted each time that it is compared with a fraction.
    return number if type(number) is int and abs(number) < 2**63 else Decimal(str(number))


def _exact(number: Any) -> Any:
    """A float stands for its shortest spelling, so 0.1 is one tenth."""
    if type(number) is not float:
        return number
    return Decimal(repr(number) if math.isfinite(number) else "Infinity")


def _identity(value: Any) -> Hashable:
    """Is equal for equal JSON values. A number becomes bytes, since a caller could choose numbers with one hash."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int and value % 10:
        return b"%d" % value
    if kind in _NUMBERS:
        return str(_EXACT.normalize(_exact(value)) or 0).encode()
    if kind is list:
        return tuple([_identity(item) for item in value])
    if kind is dict:
        return frozenset([(name, _identity(member)) for name, member in value.items()])
    return repr(value).encode()


def _among(options: list[Any]) -> Test:
    identities = frozenset(map(_identity, options))
    kinds = {kind for option in options for kind in (_NUMBERS if type(option) in _NUMBERS else [type(option)])}
    return lambda value: type(value) in kinds and _identity(value) in identities


def _are_distinct(items: Any) -> bool:
    # Identities take more memory than the items do, so only their hashes are kept.
    hashes = set()
    for index, identity in enumerate(map(_identity, items if type(items) is list else ())):
        if (digest := hash(identity)) in hashes and identity in map(_identity, itertools.islice(items, index)):
            return False
        hashes.add(digest)
    return True
