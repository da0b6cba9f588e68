"""What can be told of a JSON text without decoding it: how much it holds, and what decoding will take."""

from collections.abc import Iterator
from typing import NamedTuple

_EMOJI_STARTS = b"\xf0\xf1\xf2\xf3\xf4"
# The letters are those of an exponent, and those that may follow a backslash.
_NO_MARKS = bytes(set(range(256)).difference(b'{}[:,".eE\\/bfnrtu' + _EMOJI_STARTS))
_SAME_MARKS = bytes.maketrans(b"E" + _EMOJI_STARTS, b"e" + b"\xf0" * 5)
_COUNTED = (b"{", b"[", b":", b",", b".", b"e")
_SCANNED_AT_ONCE = 256 * 1024
_BYTES_PER_QUOTE = 64
_DECIMAL_BYTES = 104


class Census(NamedTuple):
    """Each count is at least the true one, since it may include characters in strings."""

    size: int
    strings: int
    empty_objects: int
    character_bytes: int
    """One emoji makes every character of its string take four bytes."""
    objects: int
    arrays: int
    members: int
    commas: int
    points: int
    letters_e: int

    @property
    def values(self) -> int:
        return 1 + self.commas + self.objects + self.arrays

    @property
    def certain_bytes(self) -> int:
        """Of its value, from the sizes of CPython's objects, with fractions as `Decimal`."""
        containers = 184 * self.objects - 120 * self.empty_objects + 88 * self.arrays
        return containers + self._decimals(self.points) + 56 * max(0, self.strings - self.members) + 9 * self.commas

    @property
    def bytes_at_most(self) -> int:
        exponents = self._decimals(self.points + self.letters_e) - self._decimals(self.points)
        wide = 80 * max(0, self.members - 5 * (self.objects - self.empty_objects))  # the smallest dict holds five
        unshared = min(4 * self.size, 32 * (self.commas + 1))  # integers and keys
        return self.certain_bytes + exponents + wide + unshared + self.size * (2 + self.character_bytes)

    def _decimals(self, count: int) -> int:
        """Short numbers repeat, and then share one."""
        return min(_DECIMAL_BYTES * min(count, self.commas + 1), 14 * self.size)


def census_of(text: bytes, *, exactly: bool = False) -> Census:
    """Where strings are many, skipping them costs more than decoding, and is done only if asked for."""
    marks = text.translate(_SAME_MARKS, _NO_MARKS)
    width = 4 if b"\xf0" in marks or (b"\\" in marks and b"\\u" in marks) else 1 if text.isascii() else 2
    marks = _without_escaped_quotes(marks)
    quotes = marks.count(b'"')
    if exactly or quotes * _BYTES_PER_QUOTE < len(text):
        marks = b"".join(_outside_strings(marks))
        return Census(len(text), quotes // 2, marks.count(b"{}"), width, *map(marks.count, _COUNTED))
    return Census(len(text), quotes // 2, 0, width, *map(marks.count, _COUNTED))


def outside_strings(text: bytes) -> bytes:
    """The text with each string reduced to one quotation mark."""
    return b"".join(_outside_strings(_without_escaped_quotes(text)))


def _without_escaped_quotes(text: bytes) -> bytes:
    return text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text


def _outside_strings(text: bytes) -> Iterator[bytes]:
    in_string = False
    for start in range(0, len(text), _SCANNED_AT_ONCE):
        parts = text[start : start + _SCANNED_AT_ONCE].split(b'"')
        yield b'"' * in_string + b'"'.join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
