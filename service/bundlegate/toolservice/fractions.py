"""What a JSON fraction becomes, so that it keeps its digits and can be reckoned with."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from bundlegate.core import jsontext

Reader: TypeAlias = "msgspec.json.Decoder[Any]"
_MAX_EXACT_FLOAT = 2**53


def _taking_floats(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Decimal, *others: Any) -> Any:
        result = operation(self, *(Decimal(str(other)) if isinstance(other, float) else other for other in others))
        return Number(result) if isinstance(result, Decimal) else result

    return method


class Number(Decimal):
    """A `Decimal` that can be combined with a float, which counts as the digits that it prints as."""

    __slots__ = ()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Number, _method, _taking_floats(getattr(Decimal, _method)))
for _method in ("__neg__", "__pos__", "__abs__", "__round__"):
    setattr(Number, _method, _taking_floats(getattr(Decimal, _method)))


class _SpeltFloat(float):
    """pydantic makes a `Decimal` from a float's `str`, so this one reaches a `Decimal` field with all its digits."""

    digits: str

    def __str__(self) -> str:
        return self.digits


def _decimal(text: str) -> Decimal:
    """Within the limit on digits."""
    number: Decimal = jsontext.decode(text.encode(), 1)
    return number


def _for_pydantic(text: str) -> float:
    if abs(number := float(text)) >= _MAX_EXACT_FLOAT and (exact := _decimal(text)) == exact.to_integral_value():
        return int(exact)  # an int field would take the rounded float without a word
    if repr(number) == text:
        return number
    spelt = _SpeltFloat(number)
    spelt.digits = str(_decimal(text))
    return spelt


AS_DECIMALS = msgspec.json.Decoder(float_hook=_decimal)
AS_NUMBERS = msgspec.json.Decoder(float_hook=lambda text: Number(_decimal(text)))
FOR_PYDANTIC = msgspec.json.Decoder(float_hook=_for_pydantic)
