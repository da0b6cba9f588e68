"""Bounds the CPU time that checking a value can take, to decide whether the event loop may do it.

A bound refuses nothing: what may cost too much here is done in a worker process. All prices are in nanoseconds, and
bench/costly.py has the cases that they were set by. A value is measured in units, which are about its count of values.
"""

import math
import re
from decimal import Decimal
from typing import Any

from bundlegate.core.jsontext import depth
from bundlegate.schemas import patterns
from bundlegate.schemas.checks import CONTENT, own_test
from bundlegate.schemas.references import Node, ReferenceGraph
from bundlegate.schemas.rules import Rule

MAX_NANOS_IN_PLACE = 12_000_000
"""What may cost more than this is left to a worker."""
MAX_RECURSION = 10
"""A recursive schema has a bound only for values up to this deep."""
BYTES_IN_A_UNIT = 32
_UNBOUNDED = 10**12
_RULE_PRICE = 15
_NAME_PRICE = 6
_CALLBACK_PRICE = 450
_DECODING_PRICE = 150
_LIBRARY_PRICES = {"enum": 60, "const": 30, "minLength": 40, "maxLength": 40}
_OWN_PRICES = {"enum": 550, "const": 550, "uniqueItems": 900, "format": 700} | dict.fromkeys(CONTENT, 1000)
# Naming faults, mending and looking for misspellings are done in Python, which is this much slower than the library.
_PYTHON_FACTOR = 60
_EXACT_READING_PRICE = 2000
# The library spells a Decimal out as a fraction, so 1.5 costs as much as 12 floats, and 1e-390 as much as 500.
_FRACTION_UNITS, _EXPONENT_UNITS = 12, 500
_EXPONENT = re.compile(rb"[eE](?<=\d.)[-+]?\d++(?![\w-])")


def units_in(text: bytes) -> int:
    """At least the number of values in this JSON, and more for long strings."""
    return 1 + text.count(b",") + text.count(b"[") + text.count(b"{") + len(text) // BYTES_IN_A_UNIT


def units_of_decimals(text: bytes) -> int:
    """What the fractions in this JSON add to its units when they are read as `Decimal`."""
    return _FRACTION_UNITS * text.count(b".") + _EXPONENT_UNITS * len(_EXPONENT.findall(text))


class Cost:
    """The bounds for one schema."""

    def __init__(self, graph: ReferenceGraph, rules: dict[Node, Rule]) -> None:
        self._prices = graph.heaviest_paths({node: _price(rule) for node, rule in rules.items()}, MAX_RECURSION)
        self.is_recursive = graph.recursive
        self._chain = graph.longest_chain(in_place=graph.recursive)
        self.always_cheap_units = MAX_NANOS_IN_PLACE // self._closer_price(0)
        """A value with up to this many units and no `Decimal` is cheap in every way, unless the schema is recursive."""

    def levels_of(self, value: Any) -> int:
        """The depth of a value, where it matters to the bounds."""
        return depth(value) if self.is_recursive else 0

    def allows_verdict(self, units: int, levels: int = 0) -> bool:
        """Whether jsonschema-rs is sure to judge such a value quickly."""
        return levels <= MAX_RECURSION and (self._prices[levels] + _DECODING_PRICE) * units <= MAX_NANOS_IN_PLACE

    def allows_closer_look(self, units: int, levels: int, decimal_units: int = 0) -> bool:
        """Whether faults are sure to be named quickly too, and the value mended and searched for misspellings."""
        if levels > MAX_RECURSION:
            return False
        of_decimals = decimal_units and decimal_units * self._repeated_price(levels)
        return self._closer_price(levels) * units + of_decimals <= MAX_NANOS_IN_PLACE

    def _closer_price(self, levels: int) -> int:
        in_python = _PYTHON_FACTOR * self._prices[levels]
        return _EXACT_READING_PRICE + in_python + self._repeated_price(levels)

    def _repeated_price(self, levels: int) -> int:
        """Mending and naming faults may ask the library again at every subschema on the way down."""
        return 3 * self._chain * (levels + 1) * self._prices[levels]


def _price(rule: Rule) -> int:
    """What one rule can cost for one unit of a value, without the rules below it."""
    names = len(rule.properties) + len(rule.required) + sum(1 + len(sub.required) for _, sub in rule.dependent)
    branches = len(rule.all_of) + sum(len(choice.branches) for choice in rule.choices)
    price: float = _RULE_PRICE + _NAME_PRICE * (names + branches) + 150 * len(rule.unevaluated)
    price += 200 if rule.names else 0
    price += sum(100 if pattern.for_library else math.inf for pattern, _ in rule.patterned)
    price += sum(_assertion_price(keyword, argument) for keyword, argument in rule.assertions.items())
    return int(min(price, _UNBOUNDED))


def _assertion_price(keyword: str, argument: Any) -> float:
    if not own_test(keyword, argument):
        return _LIBRARY_PRICES.get(keyword, 10)
    if keyword == "pattern":
        pattern = patterns.compiled(argument)
        return _CALLBACK_PRICE + 400 * pattern.passes if pattern.is_cheap else math.inf
    if keyword == "multipleOf":
        # A long division costs the digits of the largest quotient times the words of the divisor.
        step = Decimal(str(argument))
        return _CALLBACK_PRICE + (900 + abs(step.adjusted())) * (1 + len(step.as_tuple().digits) // 19)
    return _CALLBACK_PRICE + _OWN_PRICES.get(keyword, 500)
