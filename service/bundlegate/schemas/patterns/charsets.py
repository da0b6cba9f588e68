"""Sets of characters, and those that patterns have names for."""

import array
import bisect
import functools
import itertools
import sys
from collections.abc import Iterable

import regress

Ranges = tuple[tuple[int, int], ...]
"""Code points, sorted, and each range without its end."""
END = 0x110000
_LAST_CASED = 0x1E943


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (END, END)]:
        if low > start:
            gaps.append((start, low))
        start = max(start, high)
    return tuple(gaps)


def union(*sets: Ranges) -> Ranges:
    return complement(complement(itertools.chain(*sets)))


def intersection(one: Ranges, other: Ranges) -> Ranges:
    return complement(complement(one) + complement(other))


def _spans(*spans: str) -> Ranges:
    return union(tuple((ord(span[0]), ord(span[-1]) + 1) for span in spans))


ANY: Ranges = ((0, END),)
LINE_ENDS = _spans(*"\n\r\u2028\u2029")
WORD = _spans("09", "AZ", "_", "az")
_SPACE = _spans("\t\r", "\u2000\u200a", *" \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff")
_CLASSES = {"d": _spans("09"), "w": WORD, "s": _SPACE}
SHORTHANDS = _CLASSES | {letter.upper(): complement(ranges) for letter, ranges in _CLASSES.items()}
POSIX = {
    "alnum": _spans("09", "AZ", "az"),
    "alpha": _spans("AZ", "az"),
    "ascii": _spans("\0\x7f"),
    "blank": _spans(" ", "\t"),
    "cntrl": _spans("\0\x1f", "\x7f"),
    "digit": _spans("09"),
    "graph": _spans("!~"),
    "lower": _spans("az"),
    "print": _spans(" ~"),
    "punct": _spans("!/", ":@", "[`", "{~"),
    "space": _spans(" ", "\t\r"),
    "upper": _spans("AZ"),
    "word": WORD,
    "xdigit": _spans("09", "AF", "af"),
}


@functools.lru_cache(maxsize=256)
def with_property(name: str) -> Ranges | None:
    """The set `\\p{name}` of ECMA-262, or else of Java: `Alnum`, `IsHangul`."""
    if (ranges := _unicode_set(name)) is not None:
        return ranges
    if name.lower() in POSIX:
        return POSIX[name.lower()]
    bare = name.rpartition("=")[2].removeprefix("Is")
    spellings = (prefix + word for word in (bare, bare.title()) for prefix in ("", "Script="))
    return next((ranges for ranges in map(_unicode_set, spellings) if ranges is not None), None)


def _unicode_set(name: str) -> Ranges | None:
    try:
        runs = regress.Regex(rf"\p{{{name}}}+", "u")
    except regress.RegressError:
        return None
    found = []
    for plane in (range(0xD800), range(0xE000, END)):
        text = array.array("I", plane).tobytes().decode(f"utf-32-{sys.byteorder[0]}e")
        encoded = text.encode()
        found += [encoded[match.range()].decode() for match in runs.find_iter(text) or ()]
    return _spans(*found)


@functools.cache
def _cases() -> list[tuple[int, int]]:
    """Each letter with each of its other cases."""
    families: dict[str, list[int]] = {}
    for code in range(_LAST_CASED + 1):
        if (letter := chr(code)).lower() != letter.upper():
            families.setdefault(letter.casefold(), []).append(code)
    return [pair for family in families.values() for pair in itertools.permutations(family, 2)]


@functools.lru_cache(maxsize=1024)
def in_any_case(ranges: Ranges) -> Ranges:
    return union(ranges, tuple((other, other + 1) for code, other in _cases() if holds(ranges, code)))


def holds(ranges: Ranges, code: int) -> bool:
    index = bisect.bisect(ranges, (code, END))
    return index > 0 and code < ranges[index - 1][1]
