"""Finds the Base64 in a text that may stand for another text."""

import base64
import binascii
import re
import string
from collections.abc import Iterator

from bundlegate.core.possessive import any_number_of

BASE64 = re.compile(
    # GitHub, PEM and MIME wrap it into lines of 60, 64 and 76 characters.
    r"(?<![\w+/-])(?=[\w+/-]{11})"
    + any_number_of(r"(?:[\w+/]{76}|[\w+/]{64}|[\w+/]{60})\r?\n(?=[\w+/])")
    + r"[\w+/-]++={0,2}",
    re.ASCII,
)
_ALPHABET = f"{string.ascii_letters}{string.digits}+/_-"
# Each of its characters becomes an "a", because `find` sees a run of those many times faster than a pattern does. The
# hyphen does not, or every date and phone number would make a run.
_AS_RUNS = bytes(ord("a" if chr(byte) in _ALPHABET[:-1] else " ") for byte in range(256))
_SHORTEST_RUN = b"a" * 11
_FROM_URL_SAFE, _TO_URL_SAFE = bytes.maketrans(b"-_", b"+/"), str.maketrans("+/", "-_")
_LINE_LENGTHS = (60, 64, 76)
_LONG_BYTES = 48


def encoded_texts(text: str) -> Iterator[tuple[str, bytes]]:
    """Yields each piece of Base64 with its content. Most ids and long words are left out."""
    runs, end, seen = text.encode("ascii", "replace").translate(_AS_RUNS) + b" ", 0, set()
    while (start := runs.find(_SHORTEST_RUN, end)) >= 0:
        searched_from, word = end, text[start : (end := runs.index(b" ", start))]
        if word in seen or word == word.lower():  # an encoded number or address always has a capital
            continue
        if text[start - 1 : start] == "-":
            start = searched_from + len(text[searched_from:start].rstrip(_ALPHABET))
        if not (found := BASE64.match(text, start)):
            continue
        encoded, end = found[0], found.end()
        if len(word) not in _LINE_LENGTHS:
            seen.add(word)
        try:
            content = binascii.a2b_base64(encoded.encode().translate(_FROM_URL_SAFE) + b"==")
        except binascii.Error:
            continue
        if len(content) >= _LONG_BYTES or "\ufffd" not in content.decode(errors="replace"):
            yield encoded, content


def encoded_like(original: str, content: bytes) -> str:
    encoded = base64.b64encode(content).decode()
    return encoded.translate(_TO_URL_SAFE) if "-" in original or "_" in original else encoded
