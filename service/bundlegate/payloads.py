"""The JSON of a request or a reply, read so that its cost follows its size."""

import decimal
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from bundlegate import jsontext
from bundlegate.jsontext import JsonError, Path
from bundlegate.memory import Account

# Above what money, a 256-bit id or a double needs. Arithmetic on much longer numbers stalls every caller.
_MAX_DIGITS = 100
_MAX_EXPONENT = 400
_TOO_LONG = f"a number has more than {_MAX_DIGITS} digits, or an exponent beyond ±{_MAX_EXPONENT}"
_numbers = decimal.Context(
    prec=_MAX_DIGITS,
    Emax=_MAX_EXPONENT,
    Emin=-_MAX_EXPONENT,
    traps=[decimal.Rounded, decimal.Subnormal, decimal.Clamped, decimal.InvalidOperation],
)
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_INTEGER = b"0" * (_MAX_DIGITS + 1)

_UNMEASURED_BYTES = 4096
_WORST_GROWTH = 48
# With the text itself, its copy for the service and the socket's, this makes 20.
_MAX_GROWTH = 17
# Any request may take this much, or 100 KB of coordinates would be refused.
_FREE_BYTES = 8 << 20
_SCANNED_AT_ONCE = 256 * 1024
_SHARED_NUMBERS = 1 << 15

_members = msgspec.json.Decoder(dict[str, msgspec.Raw])
_items = msgspec.json.Decoder(list[msgspec.Raw])


class TooDenseError(JsonError):
    def __init__(self) -> None:
        super().__init__("it has so many tiny arrays and objects that it would take over 20 times its size in memory")


class Payload:
    """`value` has fractions as `Decimal`. Of a repeated key the last value counts."""

    __slots__ = ("_is_respelt", "_text", "value")

    def __init__(self, text: bytes, value: Any, is_respelt: bool) -> None:
        self._text = text
        self.value = value
        self._is_respelt = is_respelt

    def items(self) -> list["Payload"]:
        """Of an array."""
        texts = map(bytes, _items.decode(self._text)) if self._is_respelt else [b""] * len(self.value)
        return [Payload(text, item, self._is_respelt) for text, item in zip(texts, self.value, strict=True)]

    def take_spelt(self, *path: str) -> bytes:
        """The JSON of the value at this path, with each number as it was spelt. That value is of no use afterwards."""
        value = jsontext.value_at(self.value, path)
        if not self._is_respelt:
            return jsontext.encode(value)
        # Emptied first, so that a large value is never in memory twice.
        for part in (*value.values(), value) if type(value) is dict else (value,):
            if type(part) in (dict, list):
                part.clear()
        spelt = msgspec.json.Decoder(float_hook=lru_cache(_SHARED_NUMBERS)(msgspec.Raw))
        return jsontext.encode(spelt.decode(self._text_at(path)))

    def take_all_spelt(self) -> Any:
        """The value, such that it is encoded with each number as it was spelt."""
        return jsontext.verbatim(self._text) if self._is_respelt else self.value

    def _text_at(self, path: Path) -> bytes:
        text = self._text
        for step in path:
            text = bytes(_members.decode(text)[str(step)])
        return text


def read_payload(text: bytes, max_depth: int, account: Account, *, refuse_dense: bool = False) -> Payload:
    """Raises JsonError, or OverBudgetError before anything is decoded."""
    text = jsontext.without_bom(text)
    is_large, is_respelt = len(text) > _UNMEASURED_BYTES, False
    account.take(_decoded_bytes(text, refuse_dense) if is_large else len(text) * _WORST_GROWTH)
    if _LONG_INTEGER in text.translate(_AS_ZEROS) and _has_long_integer(text):
        raise JsonError(_TOO_LONG)

    def number(spelling: str) -> decimal.Decimal:
        nonlocal is_respelt
        try:
            value = _numbers.create_decimal(spelling)
        except ArithmeticError:
            raise JsonError(_TOO_LONG) from None
        is_respelt = is_respelt or str(value) != spelling  # 1e2 would be written as 1E+2
        return value

    # A Decimal takes 104 bytes, so equal numbers share one.
    hook: Callable[[str], Any] = lru_cache(_SHARED_NUMBERS)(number) if is_large else number
    value = jsontext.decode(text, max_depth, decoder=msgspec.json.Decoder(float_hook=hook))
    return Payload(text, value, is_respelt)


def _outside_strings(text: bytes) -> Iterator[bytes]:
    """The text in pieces, with each string reduced to one quotation mark."""
    text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    in_string = False
    for start in range(0, len(text), _SCANNED_AT_ONCE):
        parts = text[start : start + _SCANNED_AT_ONCE].split(b'"')
        yield b'"' * in_string + b'"'.join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0


def _has_long_integer(text: bytes) -> bool:
    """A fraction is judged as it is read, since the zeros that it starts with are not among its digits."""
    digits = b"," + b"".join(_outside_strings(text)).translate(_AS_ZEROS)
    return any(bytes([before]) + _LONG_INTEGER in digits for before in b",:[- \t\r\n")


def _decoded_bytes(text: bytes, refuse_dense: bool) -> int:
    """An estimate from the sizes of CPython's objects."""
    skeleton = b"".join(_outside_strings(text))
    objects, arrays, members = skeleton.count(b"{"), skeleton.count(b"["), skeleton.count(b":")
    empty_objects = skeleton.count(b"{}")
    containers = 184 * objects - 120 * empty_objects + 88 * arrays - 32 * skeleton.count(b"[]")
    fractions = min(104 * skeleton.count(b"."), 14 * len(skeleton))
    strings = 56 * (skeleton.count(b'"') - members)
    certain = containers + fractions + strings + 9 * skeleton.count(b",")
    if refuse_dense and certain > max(_MAX_GROWTH * len(text), _FREE_BYTES):
        raise TooDenseError
    # One emoji makes every character of its string take four bytes. Keys and integers need not be shared.
    characters = len(text) * (1 if text.isascii() and b"\\u" not in text else 4)
    exponents = min(104 * (skeleton.count(b"e") + skeleton.count(b"E")), 14 * len(skeleton))
    wide = 80 * max(0, members - 5 * (objects - empty_objects))  # the smallest dict has room for five
    return certain + characters + max(0, exponents - fractions) + wide + 4 * len(skeleton) + 2 * len(text)
