"""Takes single members out of a JSON text without decoding the rest, so that the cost does not depend on its shape."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.jsontext import MEMBERS, Path

_MAX_DEPTH = 250


def member_at(text: bytes, path: Path) -> bytes | None:
    """The JSON at this path of names, if there is any. Of a repeated name the last one counts."""
    found: Any = text
    try:
        for name in path:  # one level at a time, so that an earlier value of a repeated name is never looked into
            found = _reader_of(str(name))(found)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
        return None
    return bytes(found)


def scalar_at(text: bytes, path: Path) -> Any:
    """The string, number or boolean at this path. An array or an object reads as an empty one. Raises JsonError."""
    found = member_at(text, path) or b"null"
    return jsontext.decode({b"{": b"{}", b"[": b"[]"}.get(found[:1], found), _MAX_DEPTH)


@lru_cache(maxsize=1024)
def _reader_of(name: str) -> Callable[[bytes], Any]:
    if b"\\" in jsontext.encode(name):  # msgspec refuses a field whose name needs an escape
        return lambda text: MEMBERS.decode(text)[name]
    holder: Any = msgspec.defstruct("Holder", [("member", msgspec.Raw)], rename={"member": name})
    decode = msgspec.json.Decoder(holder).decode
    return lambda text: decode(text).member
