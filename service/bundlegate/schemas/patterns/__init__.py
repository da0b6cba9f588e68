"""Regular expressions with the meaning that ECMA-262 gives them, at a known cost."""

import functools
import math
from collections.abc import Iterator

import jsonschema_rs

from bundlegate.schemas.meter import Meter
from bundlegate.schemas.patterns.automaton import Automaton, IrregularError
from bundlegate.schemas.patterns.backtracking import Backtracker
from bundlegate.schemas.patterns.charsets import ANY, END, intersection
from bundlegate.schemas.patterns.parsing import parse
from bundlegate.schemas.patterns.tree import START, Chars, Edge, Either, Group, Look, Repeat, Sequence, Tree

# Rust's engine is quick for as long as its cache holds all the states of a pattern.
_MAX_PLACES = 1000
_MAX_STATE_SIZE = 3000
_SCALARS = ((0, 0xD800), (0xE000, END))


class Pattern:
    def __init__(self, source: str) -> None:
        """Raises PatternError."""
        parsed = parse(source)
        self.is_ecma = parsed.is_ecma
        self._backtracker = None
        try:
            self._parts = [(_linear(tree).is_valid, wanted) for tree, wanted in _conditions(parsed.tree)]
        except (IrregularError, jsonschema_rs.ValidationError):
            self._parts, self._backtracker = [], Backtracker(parsed)
        self.price = math.inf if self._backtracker else 300 + 300 * len(self._parts)
        """For a short text. It is infinite where only a meter can bound the work."""

    def search(self, text: str, meter: Meter) -> bool:
        if self._backtracker:
            return self._backtracker.search(text, meter)
        meter.spend(self.price + len(text) * len(self._parts) * (3 if text.isascii() else 12))
        for matches, wanted in self._parts:  # noqa: SIM110 - a generator would double the cost
            if matches(text) != wanted:
                return False
        return True


compiled = functools.lru_cache(maxsize=4096)(Pattern)


def _conditions(tree: Tree) -> Iterator[tuple[Tree, bool]]:
    """Most lookaheads stand right after `^`, where each is a pattern of its own: `^(?!0)\\d+$`."""
    if isinstance(tree, Sequence) and tree.parts[:1] == (START,):
        rest = list(tree.parts[1:])
        while rest and isinstance(look := rest[0], Look) and not look.behind:
            yield Sequence((START, look.body)), not look.negative
            del rest[0]
        tree = Sequence((START, *rest))
    yield tree, True


def _linear(tree: Tree) -> jsonschema_rs.Validator:
    automaton = Automaton(tree, _MAX_PLACES)
    # The engine reads bytes, so each range beyond ASCII multiplies its states.
    if not automaton.is_small(_MAX_STATE_SIZE // (1 + sum(edge > 0x80 for edge in automaton.borders) // 32)):
        raise IrregularError
    # An anchored pattern is never searched backwards, by another automaton than the one that was measured.
    anchored = _in_rust(Sequence((START, Repeat(Chars(ANY), 0, math.inf), tree)))
    return jsonschema_rs.Draft202012Validator({"pattern": anchored}, pattern_options=jsonschema_rs.RegexOptions())


def _in_rust(tree: Tree) -> str:
    match tree:
        case Chars(ranges):
            spans = "".join(rf"\x{{{low:x}}}-\x{{{high - 1:x}}}" for low, high in intersection(ranges, _SCALARS))
            return f"[{spans}]" if spans else r"[^\x00-\x{10ffff}]"
        case Edge(start):
            return "^" if start else "$"
        case Group(body):
            return _in_rust(body)
        case Sequence(parts):
            return "".join(map(_in_rust, parts))
        case Either(parts):
            return f"(?:{'|'.join(map(_in_rust, parts))})"
        case Repeat(body, least, most):
            return f"(?:{_in_rust(body)}){{{least},{'' if most == math.inf else int(most)}}}"
    raise IrregularError
