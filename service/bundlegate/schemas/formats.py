"""The formats that `assertFormats` checks, in any dialect. Any other format is only a hint."""

import binascii
import functools
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import jsonschema_rs

_STANDARD = frozenset(
    [
        *["date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"],
        *["uri", "uri-reference", "iri", "iri-reference", "json-pointer"],
    ]
)
# The OpenAPI format registry has these for Java's LocalDateTime and LocalTime. They have no offset.
_LOCAL = {"date-time-local": "date-time", "time-local": "time", "partial-time": "time"}
EXAMPLES = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T10:00:00+09:00",
    "date-time-local": "2026-01-31T10:00:00",
    "time": "10:00:00+09:00",
    "time-local": "10:00:00",
    "partial-time": "10:00:00",
    "duration": "PT15M",
}


def _whole(bits: int) -> Callable[[Any], bool]:
    limit = 2 ** (bits - 1)
    return lambda number: bool(-limit <= number < limit and number % 1 == 0)


def _up_to(largest: str) -> Callable[[Any], bool]:
    low, high = Decimal("-" + largest), Decimal(largest)
    return lambda number: bool(low <= number <= high)


OF_NUMBERS = {f"int{bits}": _whole(bits) for bits in (8, 16, 32, 64)} | {
    "float": _up_to("3.4028235e38"),
    "double": _up_to(repr(sys.float_info.max)),
}


def of_strings(name: str) -> Callable[[str], bool] | None:
    if name in _LOCAL:
        with_offset = _standard(_LOCAL[name])
        return lambda text: with_offset(text + "Z")
    if name == "byte":
        return _is_base64
    return _standard(name) if name in _STANDARD else None


@functools.cache
def _standard(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid


def _is_base64(text: str) -> bool:
    try:
        binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        return False
    return True
