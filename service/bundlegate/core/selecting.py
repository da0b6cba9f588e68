"""Evaluates JMESPath over JSON text. A number that is passed on keeps its digits, and sums are exact.

An expression can take any time, so `selected` belongs in a worker process.
"""

import decimal
import math
import re
from collections.abc import Iterator
from typing import Any

import jmespath
import msgspec
from jmespath import functions
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from bundlegate.core.guesses import did_you_mean
from bundlegate.core.jsontext import encode, shown

MAX_LENGTH = 1000
_EXAMPLE = "items[?state == 'open' && count > `1`].{id: id, name: \"이름\"}"
_MAX_DIGITS = 100
_MAX_BLANK_BYTES = 256 * 1024
_NAME = re.compile(rb'(?<=[{,])"[^"]*+":')


class SelectError(Exception):
    """The message continues "The expression", and quotes nothing of the result."""


class _Numbers(functions.Functions):
    """The library computes only with plain floats, so this remembers how each of them was spelt."""

    def __init__(self) -> None:
        self._spellings: dict[int, tuple[float, str]] = {}

    def read(self, text: str) -> float:
        if repr(number := float(text)) != text:
            self._spellings[id(number)] = number, text  # Holding the number keeps its id from being used again.
        return number

    def written(self, value: Any) -> bytes:
        return encode(self._respelt(value) if self._spellings else value)

    def _respelt(self, value: Any) -> Any:
        if type(value) is dict:
            return {name: self._respelt(member) for name, member in value.items()}
        if type(value) is list:
            return list(map(self._respelt, value))
        return msgspec.Raw(self._spelling(value)) if id(value) in self._spellings else value

    def _spelling(self, number: float) -> str:
        return self._spellings.get(id(number), (number, repr(number)))[1]

    @functions.signature({"types": ["array-number"]})
    def _func_sum(self, numbers: list[float]) -> float:
        if all(type(number) is int for number in numbers):
            return sum(numbers)
        with decimal.localcontext(prec=_MAX_DIGITS):
            total = sum(decimal.Decimal(self._spelling(number)) for number in numbers)
        if not decimal.Decimal(total).is_finite():
            raise ArithmeticError
        return self.read(str(total))

    @functions.signature({"types": ["array-number"]})
    def _func_avg(self, numbers: list[float]) -> float | None:
        return float(decimal.Decimal(self._spelling(self._func_sum(numbers))) / len(numbers)) if numbers else None

    @functions.signature({"types": ["number"]})
    def _func_abs(self, number: float) -> float:
        return abs(number) if type(number) is int else self.read(self._spelling(number).removeprefix("-"))

    @functions.signature({"types": ["number"]})
    def _func_ceil(self, number: float) -> int:
        return math.ceil(decimal.Decimal(self._spelling(number)))

    @functions.signature({"types": ["number"]})
    def _func_floor(self, number: float) -> int:
        return math.floor(decimal.Decimal(self._spelling(number)))

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if type(value) is str else self.written(value).decode()


def problem_of(expression: str) -> str | None:
    """What is wrong with an expression whatever it is applied to. It continues "The expression"."""
    if len(expression) > MAX_LENGTH:
        return f"is longer than {MAX_LENGTH} characters"
    try:
        return next(_wrong_calls(jmespath.compile(expression).parsed), None)
    except (JMESPathError, ValueError) as error:
        place = getattr(error, "lex_position", None)
        where = f" at character {place + 1}" if type(place) is int else ""
        return f"is not valid JMESPath{where}. A valid one is {_EXAMPLE}"
    except RecursionError:
        return "is nested too deeply"


def _wrong_calls(node: Any) -> Iterator[str]:
    """The library would notice these only when it has a result."""
    if node["type"] == "function_expression":
        name, known, count = node["value"], _Numbers.FUNCTION_TABLE, len(node["children"])
        if name not in known:
            yield f"calls {shown(name)}, which is no function of JMESPath.{did_you_mean(name, known)}".rstrip(".?")
        elif count != len(wanted := known[name]["signature"]) and not (count and wanted[-1].get("variadic")):
            yield f"gives {name}() {count} arguments, where it takes {len(wanted)}"
    for child in node["children"]:
        yield from _wrong_calls(child) if type(child) is dict else ()


def is_blank(text: bytes) -> bool:
    """Whether a selection holds nothing but nulls, however it has arranged them."""
    return len(text) <= _MAX_BLANK_BYTES and not _NAME.sub(b"", text).replace(b"null", b"").strip(b"[]{},")


def selected(expression: str, text: bytes, most_bytes: int) -> bytes:
    """`text` is JSON, and the expression has no `problem_of`. Raises SelectError."""
    numbers = _Numbers()
    try:
        value = msgspec.json.Decoder(float_hook=numbers.read).decode(text)
        result = numbers.written(jmespath.search(expression, value, jmespath.Options(custom_functions=numbers)))
    except JMESPathTypeError as error:
        wanted = " or ".join(error.expected_types)
        raise SelectError(f"gives {error.function_name}() a value that is not of the type {wanted}") from None
    except (ArithmeticError, RecursionError, TypeError, ValueError):
        raise SelectError("cannot be applied to the values that the result has") from None
    if len(result) > most_bytes:
        raise SelectError(f"gives more than {most_bytes} bytes (limits.maxReplyBytes)")
    return result
