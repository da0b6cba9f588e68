"""Refuses a recognised token in any field, because public fields reach every agent and all fields go to Redis."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bundlegate.core.credential_text import may_hold_token, recognised
from bundlegate.core.findings import Finding, Place
from bundlegate.core.jsontext import Path, encode

REMEDY = "Remove it, and revoke it."


class Text(NamedTuple):
    path: Path
    text: str
    is_key: bool


def texts_in(value: Any, path: Path = ()) -> Iterator[Text]:
    """Yields every key and every string, except images, whose Base64 can look like a token by chance."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield Text((*path, key), key, is_key=True)
            yield from texts_in(member, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from texts_in(item, (*path, index))
    elif isinstance(value, str) and not value.startswith("data:image/"):
        yield Text(path, value, is_key=False)


def leaked_tokens(value: Any, at: Place) -> Iterator[Finding]:
    if may_hold_token(encode(value)):
        for path, text, is_key in texts_in(value):
            if kind := recognised(text):
                yield at.error(
                    "leaked-token", path, f"{'has a name that holds' if is_key else 'holds'} {kind}. {REMEDY}"
                )
