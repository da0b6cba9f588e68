"""Converts between JSON and the values of a tool function: its numbers, its result and its errors."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias, overload

import msgspec
from pydantic_core import to_jsonable_python

from bundlegate.core import jsontext
from bundlegate.net.asgi import JSON

Reader: TypeAlias = "msgspec.json.Decoder[Any]"
_MAX_EXACT_FLOAT = 2**53


class Raw(NamedTuple):
    """A reply that is sent unchanged, such as an image or JSON that is already encoded."""

    body: bytes
    media_type: bytes = JSON
    status: int = 200
    headers: Sequence[tuple[bytes, bytes]] = ()


class ToolError(Exception):
    """Fails a call. The model reads the message if the status is 4xx (400 by default), but not if it is 5xx."""

    @overload
    def __init__(self, message: str, /) -> None: ...
    @overload
    def __init__(self, status: int, message: str) -> None: ...
    def __init__(self, status: int | str, message: str = "") -> None:
        if isinstance(status, str):
            message = status
            status = 400
        if not 400 <= status <= 599:
            raise ValueError(f"the status of a ToolError must be 4xx or 5xx, not {status}")
        super().__init__(message)
        self.status = status


class DefinitionError(ValueError):
    """A service cannot start as it is written. The message has a line for each mistake."""


def _json_value(value: Any) -> Any:
    # msgspec cannot encode a subclass of a number.
    if isinstance(value, Decimal):
        return Decimal(value)
    if isinstance(value, float):
        return float(value)
    return to_jsonable_python(value, by_alias=True, fallback=_no_json)


def _no_json(value: Any) -> Any:
    raise TypeError(f"{type(value).__name__} is not a JSON value")


json_of = msgspec.json.Encoder(decimal_format="number", enc_hook=_json_value).encode


def reply_of(value: Any) -> Raw:
    if isinstance(value, Raw):
        return value
    if value is None:
        return Raw(b"", status=204)
    if isinstance(value, str):
        return Raw(value.encode(), b"text/plain; charset=utf-8")
    return Raw(json_of(value))


def error_reply(status: int, message: str) -> Raw:
    return Raw(json_of({"error": message}), status=status)


def _taking_floats(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Decimal, *others: Any) -> Any:
        result = operation(self, *(Decimal(str(other)) if isinstance(other, float) else other for other in others))
        return Number(result) if isinstance(result, Decimal) else result

    return method


class Number(Decimal):
    """A `Decimal` that allows arithmetic with a float. The float counts as the digits that it prints as."""

    __slots__ = ()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Number, _method, _taking_floats(getattr(Decimal, _method)))
for _method in ("__neg__", "__pos__", "__abs__", "__round__"):
    setattr(Number, _method, _taking_floats(getattr(Decimal, _method)))


class _FloatWithDigits(float):
    """A float that remembers its digits. pydantic makes a `Decimal` from a float's `str`, so none of them is lost."""

    digits: str

    def __str__(self) -> str:
        return self.digits


def _decimal(text: str) -> Decimal:
    """Parses a number exactly, within the gateway's limit on digits."""
    number: Decimal = jsontext.decode(text.encode(), 1)
    return number


def _for_pydantic(text: str) -> float:
    if abs(number := float(text)) >= _MAX_EXACT_FLOAT and (exact := _decimal(text)) == exact.to_integral_value():
        return int(exact)  # An int field would silently accept the rounded float.
    if repr(number) == text:
        return number
    exact_float = _FloatWithDigits(number)
    exact_float.digits = str(_decimal(text))
    return exact_float


AS_DECIMALS = msgspec.json.Decoder(float_hook=_decimal)
AS_NUMBERS = msgspec.json.Decoder(float_hook=lambda text: Number(_decimal(text)))
FOR_PYDANTIC = msgspec.json.Decoder(float_hook=_for_pydantic)
