"""Counts the punctuation of a JSON text, to tell without decoding it how much it holds and how much memory it needs."""

from collections.abc import Iterator
from typing import NamedTuple

_EMOJI_STARTS = b"\xf0\xf1\xf2\xf3\xf4"
# The marks are the bytes that are kept for counting. A text with escapes also keeps what may follow a backslash.
_NO_MARKS = bytes(set(range(256)).difference(b'{}[:,".eE' + _EMOJI_STARTS))
_NO_MARKS_OR_ESCAPES = _NO_MARKS.translate(None, b"\\/bfnrtu")
_SAME_MARKS = bytes.maketrans(b"E" + _EMOJI_STARTS, b"e" + b"\xf0" * 5)
_COUNTED = (b"{", b"[", b":", b",", b".", b"e")
_SLICE_BYTES = 256 * 1024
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
        """The memory of the containers, strings and fractions (as `Decimal`), by the sizes of CPython's objects."""
        containers = 184 * self.objects - 120 * self.empty_objects + 88 * self.arrays
        return containers + self._decimals(self.points) + 56 * max(0, self.strings - self.members) + 9 * self.commas

    @property
    def bytes_at_most(self) -> int:
        exponents = self._decimals(self.points + self.letters_e) - self._decimals(self.points)
        wide = 80 * max(0, self.members - 5 * (self.objects - self.empty_objects))  # the smallest dict holds five
        unshared = min(4 * self.size, 32 * (self.commas + 1))  # integers and keys
        return self.certain_bytes + exponents + wide + unshared + self.size * (2 + self.character_bytes)

    def _decimals(self, count: int) -> int:
        """The memory of this many fractions. Short ones must repeat, and equal ones share one `Decimal`."""
        return min(_DECIMAL_BYTES * min(count, self.commas + 1), 14 * self.size)


def running_census(text: bytes, *, exactly: bool = False) -> Iterator[Census]:
    """The census of ever more of the text, so that a caller can pause between slices. The last is that of the whole.

    Where strings are many, leaving their characters out costs more than decoding does, so it needs `exactly`.
    """
    size, quotes, empty_objects, width, counts = 0, 0, 0, 1, [0] * len(_COUNTED)
    for piece in _slices(text):
        marks = piece.translate(_SAME_MARKS, _NO_MARKS_OR_ESCAPES if b"\\" in piece else _NO_MARKS)
        if width < 4:
            is_wide = b"\xf0" in marks or (b"\\" in marks and b"\\u" in marks)
            width = 4 if is_wide else width if piece.isascii() else 2
        marks = _without_escaped_quotes(marks)
        unquoted = marks.translate(None, b'"')  # which is quicker to count in
        new_quotes = len(marks) - len(unquoted)
        if exactly or new_quotes * _BYTES_PER_QUOTE < len(piece):
            unquoted = _outside_strings(marks, in_string=quotes % 2)
            empty_objects += unquoted.count(b"{}")
        size, quotes = size + len(piece), quotes + new_quotes
        counts = [count + unquoted.count(mark) for count, mark in zip(counts, _COUNTED, strict=True)]
        yield Census(size, quotes // 2, empty_objects, width, *counts)


def outside_strings(text: bytes) -> bytes:
    """The text with each string reduced to one quotation mark."""
    parts, quotes = [], 0
    for piece in map(_without_escaped_quotes, _slices(text)):
        parts.append(_outside_strings(piece, in_string=quotes % 2))
        quotes += piece.count(b'"')
    return b"".join(parts)


def _slices(text: bytes) -> Iterator[bytes]:
    """There is at least one, and none ends between a backslash and the character that it escapes."""
    start = 0
    while start + _SLICE_BYTES < len(text):
        piece = text[start : start + _SLICE_BYTES]
        if piece.endswith(b"\\") and (len(piece) - len(piece.rstrip(b"\\"))) % 2:
            piece = piece[:-1]
        yield piece
        start += len(piece)
    yield text[start:]


def _without_escaped_quotes(text: bytes) -> bytes:
    return text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text


def _outside_strings(piece: bytes, *, in_string: int) -> bytes:
    return b'"' * in_string + b'"'.join(piece.split(b'"')[in_string::2])
