"""The JSON of a request or a reply, read so that its cost follows its size."""

import decimal
from collections.abc import Callable
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.json_census import Census, census_of, outside_strings
from bundlegate.core.jsontext import JsonError, Path
from bundlegate.core.memory import Account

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
_FEW_FRACTIONS = 24
_TELLING_BYTES = 256
_SHARED_NUMBERS = 1 << 15

_members = msgspec.json.Decoder(dict[str, msgspec.Raw])
_items = msgspec.json.Decoder(list[msgspec.Raw])


class TooDenseError(JsonError):
    def __init__(self) -> None:
        super().__init__("it has so many tiny arrays and objects that it would take over 20 times its size in memory")


class Unread(NamedTuple):
    """A value that is still text. The memory for decoding it has been taken."""

    text: bytes
    census: Census
    max_depth: int
    outer_depth: int

    def read(self) -> "Payload":
        """Raises JsonError."""
        return _decoded(self.text, self.max_depth, self.outer_depth)


class Payload(msgspec.Struct, eq=False):
    """`value` has fractions as `Decimal`. Of a repeated key the last value counts."""

    _text: bytes
    value: Any
    _is_respelt: bool
    unread: Unread | None = None
    """The object that was spared, for which `value` has an empty one."""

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

    def unwrapped(self, path: tuple[str, ...], key: str) -> tuple[dict[str, Any], "Payload"]:
        """The object at this path, which may be unread, and a payload with that object's member `key` in its place.

        Only that member can be taken as it was spelt, and this payload is of no use afterwards. Raises JsonError.
        """
        holder, at, left = self, path, None
        if spared := self.unread:
            if parts := _split(spared.text, (key,)):
                left = spared._replace(text=parts[1], census=census_of(parts[1]))
                spared = spared._replace(text=parts[0])
            holder, at = spared.read(), ()
        wrapper = jsontext.value_at(holder.value, at) or {}
        jsontext.value_at(self.value, path[:-1])[path[-1]] = wrapper.get(key) or {}
        is_respelt = holder._is_respelt and key in wrapper
        text = holder._text_at((*at, key)) if is_respelt else b""
        for step in reversed(path):
            text = b"{%b:%b}" % (jsontext.encode(step), text)
        inner = Payload(text, self.value, is_respelt)
        inner.unread = left
        return wrapper, inner

    def _text_at(self, path: Path) -> bytes:
        text = self._text
        for step in path:
            text = bytes(_members.decode(text)[str(step)])
        return text


def read_payload(
    text: bytes, max_depth: int, account: Account, *, refuse_dense: bool = False, spare: tuple[str, ...] = ()
) -> Payload:
    """Raises JsonError, or OverBudgetError before anything is decoded.

    The object at the path `spare` is left unread if it is large or has many fractions, for a quicker check as text.
    """
    text = jsontext.without_bom(text)
    is_large = len(text) > _UNMEASURED_BYTES
    if spare and (is_large or text.count(b".") > _FEW_FRACTIONS) and (parts := _split(text, spare)):
        payload = read_payload(parts[0], max_depth, account, refuse_dense=refuse_dense)
        payload.unread = unread(parts[1], max_depth, account, refuse_dense=refuse_dense, outer_depth=len(spare))
        return payload
    account.take(_census(text, refuse_dense).bytes_at_most if is_large else len(text) * _WORST_GROWTH)
    return _decoded(text, max_depth, 0)


def unread(
    text: bytes, max_depth: int, account: Account, *, refuse_dense: bool = False, outer_depth: int = 0
) -> Unread:
    """Raises TooDenseError or OverBudgetError."""
    census = _census(text := jsontext.without_bom(text), refuse_dense)
    account.take(census.bytes_at_most)
    return Unread(text, census, max_depth, outer_depth)


def _census(text: bytes, refuse_dense: bool) -> Census:
    census, most = census_of(text), max(_MAX_GROWTH * len(text), _FREE_BYTES)
    if census.certain_bytes > most:
        census = census_of(text, exactly=True)
        if refuse_dense and census.certain_bytes > most:
            raise TooDenseError
    return census


@cache
def _finder_of(path: tuple[str, ...]) -> Callable[[bytes], msgspec.Raw]:
    holder: Any = msgspec.Raw
    for key in reversed(path):
        holder = msgspec.defstruct("Holder", [(key, holder)])
    decode, member = msgspec.json.Decoder(holder).decode, attrgetter(".".join(path))
    return lambda text: member(decode(text))


def _split(text: bytes, path: tuple[str, ...]) -> tuple[bytes, bytes] | None:
    """The text with `{}` at the path, and the object that was there."""
    find = _finder_of(path)
    try:
        part = bytes(find(text))
        # The same bytes may stand at another place too.
        at = text.find(part[:_TELLING_BYTES])
        if len(part) * 4 > len(text) and part.startswith(b"{") and text.startswith(part, at):
            rest = b"%b{}%b" % (text[:at], text[at + len(part) :])
            return (rest, part) if bytes(find(rest)) == b"{}" else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass  # reading it whole tells what is wrong
    return None


class _HasFractionsError(Exception):
    pass


def _no_fraction(_spelling: str) -> None:
    raise _HasFractionsError


_without_fractions = msgspec.json.Decoder(float_hook=_no_fraction)


def _decoded(text: bytes, max_depth: int, outer_depth: int) -> Payload:
    if _LONG_INTEGER in text.translate(_AS_ZEROS) and _has_long_integer(text):
        raise JsonError(_TOO_LONG)
    is_large, is_respelt = len(text) > _UNMEASURED_BYTES, False
    if not is_large:  # the usual message needs no decoder of its own
        try:
            return Payload(
                text, jsontext.decode(text, max_depth, outer_depth=outer_depth, decoder=_without_fractions), False
            )
        except _HasFractionsError:
            pass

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
    value = jsontext.decode(text, max_depth, outer_depth=outer_depth, decoder=msgspec.json.Decoder(float_hook=hook))
    return Payload(text, value, is_respelt)


def _has_long_integer(text: bytes) -> bool:
    """A fraction is judged as it is read, since the zeros that it starts with are not among its digits."""
    digits = b"," + outside_strings(text).translate(_AS_ZEROS)
    return any(bytes([before]) + _LONG_INTEGER in digits for before in b",:[- \t\r\n")
