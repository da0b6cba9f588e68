"""Takes single members out of a JSON text without decoding the rest, so that the cost does not depend on its shape."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.jsontext import Path

_MAX_DEPTH = 250


def member_at(text: bytes, path: Path) -> bytes | None:
    """The JSON at this path of names, if there is any. Of a repeated name the last one counts."""
    try:
        found = _decoder_for(path)(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    for _ in path:
        found = found.member
    return bytes(found)


def scalar_at(text: bytes, path: Path) -> Any:
    """The string, number or boolean at this path. An array or an object reads as an empty one. Raises JsonError."""
    found = member_at(text, path) or b"null"
    return jsontext.decode({b"{": b"{}", b"[": b"[]"}.get(found[:1], found), _MAX_DEPTH)


@lru_cache(maxsize=1024)
def _decoder_for(path: Path) -> Callable[[bytes], Any]:
    holder: Any = msgspec.Raw
    for name in reversed(path):
        holder = msgspec.defstruct("Holder", [("member", holder)], rename={"member": str(name)})
    return msgspec.json.Decoder(holder).decode
