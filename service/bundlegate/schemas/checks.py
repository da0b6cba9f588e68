"""The keywords that look at one value and hold no subschema: their verdicts, their sentences and their prices."""

import decimal
import itertools
import math
import operator
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

import jsonschema_rs
from msgspec import Struct

from bundlegate.core.jsontext import encode
from bundlegate.schemas import formats, patterns
from bundlegate.schemas.meter import Meter

Kinds = frozenset[type]
NUMBERS: Kinds = frozenset([int, Decimal, float])
_STRINGS: Kinds = frozenset([str])
_KINDS: dict[str, Kinds] = {
    "object": frozenset([dict]),
    "array": frozenset([list]),
    "string": _STRINGS,
    "boolean": frozenset([bool]),
    "null": frozenset([type(None)]),
    "number": NUMBERS,
    "integer": frozenset([int]),
}
EVERYTHING: Kinds = frozenset().union(*_KINDS.values())
_MAX_PROBLEM_LENGTH = 400
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
_BOUNDS = {
    "minimum": (operator.ge, "less than the minimum"),
    "maximum": (operator.le, "greater than the maximum"),
    "exclusiveMinimum": (operator.gt, "less than or equal to the minimum"),
    "exclusiveMaximum": (operator.lt, "greater than or equal to the maximum"),
}
_SIZES = {
    "minLength": (str, operator.ge, "is shorter than", "character", "characters"),
    "maxLength": (str, operator.le, "is longer than", "character", "characters"),
    "minItems": (list, operator.ge, "has less than", "item", "items"),
    "maxItems": (list, operator.le, "has more than", "item", "items"),
    "minProperties": (dict, operator.ge, "has less than", "property", "properties"),
    "maxProperties": (dict, operator.le, "has more than", "property", "properties"),
}
BOUNDS = tuple(_BOUNDS)


class Check(Struct, frozen=True):
    keyword: str
    kinds: Kinds
    """Values of other types pass."""
    holds: Callable[[Any, Meter], bool]
    problem: str
    price: float = 150
    """For a small value. `holds` pays for the rest."""


def check_of(keyword: str, argument: Any) -> Check | None:
    if keyword in _BOUNDS:
        return _bound(keyword, argument)
    if keyword in _SIZES:
        return _size(keyword, argument)
    return _OTHERS[keyword](argument) if keyword in _OTHERS else None


def type_names(declared: str | list[str]) -> list[str]:
    return [declared] if isinstance(declared, str) else declared


def is_of_type(value: Any, names: list[str]) -> bool:
    check = _type([name for name in names if name in _KINDS])
    return type(value) not in check.kinds or check.holds(value, Meter())


def wrong_type(names: list[str], value: Any) -> str:
    wanted = " or ".join([name for name in dict.fromkeys(names) if name != "null"] or names[:1])
    found = next((name for name, kinds in _KINDS.items() if type(value) in kinds), type(value).__name__)
    return f"must be of type {wanted}, not {found}"


def one_of(options: list[Any]) -> str:
    return f"must be one of {encode(options[:_MAX_PROBLEM_LENGTH]).decode()}"[:_MAX_PROBLEM_LENGTH]


def _exact(number: Any) -> Any:
    if type(number) not in NUMBERS:
        raise ValueError("this keyword takes a number")
    # To be compared with a fraction, a long integer would be converted each time.
    return number if type(number) is int and abs(number) < 2**63 else Decimal(str(number))


def _type(declared: Any) -> Check:
    names = type_names(declared)
    others = EVERYTHING.difference(*(_KINDS[name] for name in names))
    fractions, whole = "number" in names, "integer" in names

    def holds(value: Any, _: Meter) -> bool:
        # YAML has .inf and .nan, which JSON has not.
        if type(value) is float:
            return math.isfinite(value) and (fractions or (whole and value.is_integer()))
        return whole and type(value) is Decimal and value == value.to_integral_value()

    return Check("type", others | {float}, holds, "", 250)


def _decimal(number: Any) -> Any:
    if type(number) is not float:
        return number
    return Decimal(repr(number) if math.isfinite(number) else "Infinity")


def _bound(keyword: str, argument: Any) -> Check:
    (holds, wording), limit = _BOUNDS[keyword], _exact(argument)
    problem = f"is {wording} of {limit}"[:_MAX_PROBLEM_LENGTH]
    return Check(keyword, NUMBERS, lambda value, _: holds(_decimal(value), limit), problem, 200)


def _size(keyword: str, argument: Any) -> Check:
    (kind, holds, wording, one, many), limit = _SIZES[keyword], _exact(argument)
    problem = f"{wording} {limit} {one if limit == 1 else many}"[:_MAX_PROBLEM_LENGTH]
    return Check(keyword, frozenset([kind]), lambda value, _: holds(len(value), limit), problem)


def _multiple(argument: Any) -> Check:
    step = Decimal(_exact(argument))
    # Long division: the digits of the largest quotient, times the words of the divisor.
    price = (450 + abs(step.adjusted())) * (1 + len(step.as_tuple().digits) // 19)
    problem = f"is not a multiple of {step}"[:_MAX_PROBLEM_LENGTH]
    return Check("multipleOf", NUMBERS, lambda value, _: not _EXACT.remainder(_decimal(value), step), problem, price)


def _identity(value: Any, meter: Meter) -> Hashable:
    """Equal for equal JSON values. It is made of bytes, since a caller could choose numbers that have one hash."""
    kind = type(value)
    if kind is str:
        meter.spend(len(value))
        return b"s%b" % value.encode(errors="surrogatepass")
    if kind is int and value % 10:
        return b"%d" % value
    if kind in NUMBERS:
        return str(_EXACT.normalize(_decimal(value)) or 0).encode()
    if kind is list:
        meter.spend(400 + 450 * len(value))
        return (b"[", *[_identity(item, meter) for item in value])
    if kind is dict:
        meter.spend(500 + 550 * len(value))
        return frozenset([(name, _identity(member, meter)) for name, member in value.items()])
    return repr(value).encode()


def _among(keyword: str, options: list[Any], problem: str) -> Check:
    identities = frozenset(_identity(option, Meter()) for option in options)
    kinds = {kind for option in options for kind in (NUMBERS if type(option) in NUMBERS else [type(option)])}
    price = 350 if NUMBERS.isdisjoint(kinds) else 550
    return Check(
        keyword,
        EVERYTHING,
        lambda value, meter: type(value) in kinds and _identity(value, meter) in identities,
        problem,
        price,
    )


def _are_distinct(items: list[Any], meter: Meter) -> bool:
    # Identities take more memory than the items do, so only their hashes are kept.
    hashes = set()
    for index, item in enumerate(items):
        meter.spend(600)
        if (digest := hash(identity := _identity(item, meter))) in hashes:
            for earlier in itertools.islice(items, index):
                meter.spend(500)
                if _identity(earlier, meter) == identity:
                    return False
        hashes.add(digest)
    return True


def _pattern(source: Any) -> Check:
    problem = f'does not match "{source}"'[:_MAX_PROBLEM_LENGTH]
    return Check("pattern", _STRINGS, patterns.compiled(source).search, problem)


def _of_text(keyword: str, holds: Callable[[str], bool], problem: str) -> Check:
    def metered(text: str, meter: Meter) -> bool:
        meter.spend(15 * len(text))
        return holds(text)

    return Check(keyword, _STRINGS, metered, problem, 700)


def _format(name: Any) -> Check | None:
    if fits := formats.OF_NUMBERS.get(name):
        return Check("format", NUMBERS, lambda value, _: fits(value), f"does not fit the format {name}", 350)
    holds = formats.of_strings(name)
    example = f", such as {formats.EXAMPLES[name]}" if name in formats.EXAMPLES else ""
    return _of_text("format", holds, f'is not a "{name}"{example}') if holds else None


def content_check(schema: dict[str, Any]) -> Check | None:
    """Only draft-07 asserts these."""
    content: dict[str, Any] = {key: schema[key] for key in ("contentEncoding", "contentMediaType") if key in schema}
    if not content:
        return None
    problem = f"is not {' '.join(content.values())}"[:_MAX_PROBLEM_LENGTH]
    return _of_text(next(iter(content)), jsonschema_rs.Draft7Validator(content).is_valid, problem)


_UNIQUE = Check("uniqueItems", _KINDS["array"], _are_distinct, "has non-unique elements", 600)
_OTHERS: dict[str, Callable[[Any], Check | None]] = {
    "type": _type,
    "enum": lambda options: _among("enum", options, one_of(options)),
    "const": lambda value: _among("const", [value], f"must be {encode(value).decode()}"[:_MAX_PROBLEM_LENGTH]),
    "multipleOf": _multiple,
    "uniqueItems": lambda wanted: _UNIQUE if wanted else None,
    "pattern": _pattern,
    "format": _format,
}
