"""Patterns as automata, so that a string can be found that matches some and not others, or be shown not to exist.

The libraries for this know neither anchors and unanchored search nor the validator's character classes.
"""

import functools
import re
import re._parser as parser  # type: ignore[import-not-found]
from typing import Any

import jsonschema_rs

from bundlegate.schemas.inclusion.terms import Budget

Ranges = tuple[tuple[int, int], ...]
"""Code points, each range without its end."""
END = 0x110000
_MAX_STATES = 20_000
_SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
_CLASSES: dict[str, Ranges] = {
    "DIGIT": ((48, 58),),
    "WORD": ((48, 58), (65, 91), (95, 96), (97, 123)),
    "SPACE": ((0x2000, 0x200B), *((ord(space), ord(space) + 1) for space in _SPACES)),
}
_ESCAPE = r"\\(?:[dDwWsStnrfv]|x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[!-/:;=?@\[-^`{-~])"
_CLASS = rf"\[\^?+(?:(?!&&|--|~~|\|\|)(?:{_ESCAPE}|[^\\\[\]]))++\]"
# The syntax that Python's parser and the validator read alike.
_SHARED_SYNTAX = re.compile(rf"(?:{_ESCAPE}|{_CLASS}|\((?:\?:|(?!\?))|\{{[0-9]+(?:,[0-9]*)?\}}|[^\\\[({{])*+")
_LOOKAROUND = re.compile(r"\(\?<?[=!]|\\[bB]|\(\?P?<\w+>|\(\?i\)")
_UNICODE_CLASS = re.compile(r"\\p\{\w+\}")


class _UnsupportedError(Exception):
    pass


@functools.lru_cache(maxsize=256)
def _validator(pattern: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.Draft202012Validator({"pattern": pattern})


def matches(pattern: str, text: str) -> bool:
    return _validator(pattern).is_valid(text)


def exact(pattern: str) -> "Automaton | None":
    if not _SHARED_SYNTAX.fullmatch(pattern):
        return None
    try:
        return Automaton(parser.parse(pattern))
    except (re.error, OverflowError, _UnsupportedError):
        return None


def approximate(pattern: str) -> "Automaton | None":
    """Good for guesses only. A lookaround becomes a group that matches at once."""
    loose = _LOOKAROUND.sub(
        lambda found: "" if found[0][-1] in "bB)" else "(" if found[0][-1] == ">" else "(|", pattern
    )
    return exact(_UNICODE_CLASS.sub(r"\\w", loose))


def _complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (END, END)]:
        if low > start:
            gaps.append((start, low))
        start = max(start, high)
    return tuple(gaps)


def _ranges(op: str, arg: Any) -> Ranges:
    match op:
        case "LITERAL":
            return ((arg, arg + 1),)
        case "RANGE":
            return ((arg[0], arg[1] + 1),)
        case "NOT_LITERAL":
            return _complement(((arg, arg + 1),))
        case "ANY":
            return _complement(((10, 11),))
        case "CATEGORY":
            ranges = _CLASSES[str(arg).rpartition("_")[2]]
            return _complement(ranges) if "_NOT_" in str(arg) else ranges
        case "IN":
            ranges = tuple(span for kind, part in arg if str(kind) != "NEGATE" for span in _ranges(str(kind), part))
            return _complement(ranges) if str(arg[0][0]) == "NEGATE" else ranges
    raise _UnsupportedError


class Automaton:
    """Its states are sets of places in the pattern. Place 0 comes before a match, and place 1 after one."""

    def __init__(self, parsed: Any) -> None:
        self._reads: dict[int, tuple[Ranges, int]] = {0: (((0, END),), 0), 1: (((0, END),), 1)}
        self._skips: list[list[tuple[str, int]]] = [[], []]
        self._skips[0].append(("", self._sequence(parsed, 1)))
        self.start = self._closure({0}, ("", "AT_BEGINNING"))
        self.borders = {edge for ranges, _ in self._reads.values() for span in ranges for edge in span}

    def step(self, state: frozenset[int], code: int, budget: Budget) -> frozenset[int]:
        budget.spend(1 + len(state) // 8)
        reads = (self._reads[place] for place in state if place in self._reads)
        return self._closure({to for ranges, to in reads if any(low <= code < high for low, high in ranges)}, ("",))

    def accepts(self, state: frozenset[int], *, empty: bool) -> bool:
        return 1 in self._closure(set(state), ("", "AT_END", "AT_BEGINNING") if empty else ("", "AT_END"))

    def _closure(self, places: set[int], passable: tuple[str, ...]) -> frozenset[int]:
        pending = list(places)
        for place in pending:
            for anchor, to in self._skips[place]:
                if anchor in passable and to not in places:
                    places.add(to)
                    pending.append(to)
        return frozenset([1] if 1 in places else places)

    def _place(self, *skips: tuple[str, int]) -> int:
        if len(self._skips) > _MAX_STATES:
            raise _UnsupportedError
        self._skips.append(list(skips))
        return len(self._skips) - 1

    def _sequence(self, parsed: Any, then: int) -> int:
        for op, arg in reversed(parsed):
            then = self._element(str(op), arg, then)
        return then

    def _element(self, op: str, arg: Any, then: int) -> int:
        match op:
            case "AT":
                return self._place((str(arg), then))
            case "SUBPATTERN":
                return self._sequence(arg[3], then)
            case "BRANCH":
                return self._place(*(("", self._sequence(branch, then)) for branch in arg[1]))
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(arg[0], arg[1], arg[2], then)
        place = self._place()
        self._reads[place] = _ranges(op, arg), then
        return place

    def _repeat(self, least: int, most: int, body: Any, then: int) -> int:
        start = self._place(("", then))
        if most == parser.MAXREPEAT:
            self._skips[start].append(("", self._sequence(body, start)))
        else:
            for _ in range(most - least):
                start = self._place(("", then), ("", self._sequence(body, start)))
        for _ in range(least):
            start = self._place(("", self._sequence(body, start)))
        return start
