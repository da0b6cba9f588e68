"""Matches any pattern as ECMA-262 describes it (22.2.2), and counts the work.

No library does both: regress cannot be stopped, and the limits of fancy-regex and `regex` do not count scanning.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

from bundlegate.schemas.meter import Meter, TooCostlyError
from bundlegate.schemas.patterns.charsets import ANY, Ranges, complement, union
from bundlegate.schemas.patterns.parsing import Parsed
from bundlegate.schemas.patterns.tree import (
    Atomic,
    Backreference,
    Chars,
    Edge,
    Either,
    Group,
    Look,
    Repeat,
    Sequence,
    Tree,
    is_anchored,
)

_STEP_PRICE = 700
_MAX_CHOICES = 20_000
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

Captures = tuple[tuple[int, int] | None, ...]
Step = Callable[["_Match", int, Captures, Any], "Move | None"]
"""Is given the position, the captures and the rounds of the loops around it. None means that this way fails."""
Move = tuple[Step | None, int, Captures, Any]


class _Match:
    def __init__(self, text: str, meter: Meter) -> None:
        meter.spend(_STEP_PRICE + len(text) * 8)
        self.text, self.meter = text, meter
        self.astral = not text.isascii() and _ASTRAL.search(text) is not None
        self.choices: list[Move] = []

    @functools.cached_property
    def backwards(self) -> str:
        return self.text[::-1]

    def run(self, move: Move) -> Move | None:
        """The first way to the end. The choices that it leaves open are dropped."""
        choices, floor = self.choices, len(self.choices)
        while (step := move[0]) is not None:
            self.meter.spend(_STEP_PRICE)
            if following := step(self, move[1], move[2], move[3]):
                move = following
                if len(choices) > _MAX_CHOICES:
                    raise TooCostlyError
            elif len(choices) > floor:
                move = choices.pop()
            else:
                return None
        del choices[floor:]
        return move


@functools.lru_cache(maxsize=1024)
def _scanner(ranges: Ranges) -> Callable[[_Match, str, int, float], int]:
    """Counts the characters of a set that come in a row."""
    spans = "".join(rf"\U{low:08x}-\U{high - 1:08x}" for low, high in ranges)
    row: Any = re.compile(f"[{spans}]*" if spans else "").match
    # `re` has a table for the first plane, and goes through the other ranges one by one.
    search_price = 3 * sum(high > 0x10000 for _, high in ranges)

    def scan(match: _Match, text: str, at: int, most: float) -> int:
        price = 8 + search_price * match.astral
        count: int = row(text, at, at + int(min(most, len(text), match.meter.left / price + 1))).end() - at
        match.meter.spend(_STEP_PRICE + search_price + count * price)
        return count

    return scan


def _first_chars(tree: Tree) -> tuple[Ranges, bool]:
    """What a match may begin with, and whether it may be empty."""
    match tree:
        case Chars(ranges):
            return ranges, False
        case Group(body) | Atomic(body):
            return _first_chars(body)
        case Repeat(body, least):
            ranges, empty = _first_chars(body)
            return ranges, empty or not least
        case Either(parts):
            firsts = list(map(_first_chars, parts))
            return union(*(ranges for ranges, _ in firsts)), any(empty for _, empty in firsts)
        case Sequence(parts):
            found: Ranges = ()
            for ranges, empty in map(_first_chars, parts):
                found = union(found, ranges)
                if not empty:
                    return found, False
            return found, True
    return ANY if isinstance(tree, Backreference) else (), True


class Backtracker:
    def __init__(self, parsed: Parsed) -> None:
        self._slots = {number: slot for slot, number in enumerate(set(parsed.groups.values()))}
        self._groups = parsed.groups
        self._start = self._step(parsed.tree, None, 1)
        self._anchored = is_anchored(parsed.tree)
        first, empty = (ANY, True) if self._anchored else _first_chars(parsed.tree)
        self._skip = None if empty else _scanner(complement(first))

    def search(self, text: str, meter: Meter) -> bool:
        match, at = _Match(text, meter), 0
        while at <= (0 if self._anchored else len(text)):
            at += self._skip(match, text, at, len(text)) if self._skip else 0
            if match.run((self._start, at, (None,) * len(self._slots), None)):
                return True
            at += 1
        return False

    def _step(self, tree: Tree, then: Step | None, way: int) -> Step | None:
        """`way` is -1 inside a lookbehind, which is matched from right to left."""
        match tree:
            case Sequence(parts):
                for part in parts[::-way]:
                    then = self._step(part, then, way)
                return then
            case Chars(ranges):
                return _row(ranges, Repeat(tree, 1, 1), then, way)
            case Repeat(Chars(ranges)):
                return _row(ranges, tree, then, way)
            case Repeat():
                return self._loop(tree, then, way)
            case Either(parts):
                return _either([self._step(part, then, way) for part in parts])
            case Group(body, number):
                return self._capture(tree, then, way) if number in self._slots else self._step(body, then, way)
            case Look(body, behind, negative):
                return _inner(self._step(body, None, -1 if behind else 1), then, negative=negative, consumes=False)
            case Atomic(body):
                return _inner(self._step(body, None, way), then, negative=False, consumes=True)
            case Backreference(group, any_case):
                return _again(self._slots[self._groups[group]], then, way, any_case=any_case)
            case Edge(start):
                return lambda match, at, *rest: (then, at, *rest) if at == (0 if start else len(match.text)) else None

    def _loop(self, repeat: Repeat, then: Step | None, way: int) -> Step:
        inside = {slot for number, slot in self._slots.items() if number in repeat.groups}

        def turn(match: _Match, at: int, captures: Captures, rounds: Any) -> Move | None:
            done, began, outer = rounds
            if at == began and done > repeat.least:
                return None
            leave = (then, at, captures, outer)
            if done >= repeat.most:
                return leave
            if inside:
                match.meter.spend(_STEP_PRICE + 100 * len(captures))
                captures = tuple(None if slot in inside else span for slot, span in enumerate(captures))
            enter = (body, at, captures, (done + 1, at, outer))
            if done < repeat.least:
                return enter
            match.choices.append(leave if repeat.greedy else enter)
            return enter if repeat.greedy else leave

        body = self._step(repeat.body, turn, way)
        return lambda _, at, captures, rounds: (turn, at, captures, (0, -1, rounds))

    def _capture(self, group: Group, then: Step | None, way: int) -> Step:
        slot = self._slots[group.number]

        def close(match: _Match, at: int, captures: Captures, rounds: Any) -> Move:
            began, outer = rounds
            match.meter.spend(_STEP_PRICE + 100 * len(captures))
            return then, at, (*captures[:slot], (min(began, at), max(began, at)), *captures[slot + 1 :]), outer

        body = self._step(group.body, close, way)
        return lambda _, at, captures, rounds: (body, at, captures, (at, rounds))


def _row(ranges: Ranges, repeat: Repeat, then: Step | None, way: int) -> Step:
    """A repeated set leaves one choice open, however long the row is."""
    scan, stride = _scanner(ranges), -way if repeat.greedy else way

    def take(match: _Match, at: int, captures: Captures, rounds: Any) -> Move:
        last, outer = rounds
        if at != last:
            match.choices.append((take, at + stride, captures, rounds))
        return then, at, captures, outer

    def row(match: _Match, at: int, captures: Captures, rounds: Any) -> Move | None:
        text, start = (match.text, at) if way > 0 else (match.backwards, len(match.text) - at)
        if (count := scan(match, text, start, repeat.most)) < repeat.least:
            return None
        near, far = at + way * repeat.least, at + way * count
        first, last = (far, near) if repeat.greedy else (near, far)
        return take(match, first, captures, (last, rounds))

    return row


def _either(branches: list[Step | None]) -> Step | None:
    def fork(later: Step | None, first: Step | None) -> Step:
        def step(match: _Match, at: int, captures: Captures, rounds: Any) -> Move:
            match.choices.append((later, at, captures, rounds))
            return first, at, captures, rounds

        return step

    return functools.reduce(fork, reversed(branches))


def _inner(body: Step | None, then: Step | None, *, negative: bool, consumes: bool) -> Step:
    def step(match: _Match, at: int, captures: Captures, rounds: Any) -> Move | None:
        if (end := match.run((body, at, captures, None))) is None:
            return (then, at, captures, rounds) if negative else None
        return None if negative else (then, end[1] if consumes else at, end[2], rounds)

    return step


def _again(slot: int, then: Step | None, way: int, *, any_case: bool) -> Step:
    def step(match: _Match, at: int, captures: Captures, rounds: Any) -> Move | None:
        low, high = captures[slot] or (0, 0)
        match.meter.spend(_STEP_PRICE + (high - low) * (30 if any_case else 2))
        to = at + way * (high - low)
        wanted, found = match.text[low:high], match.text[min(at, to) : max(at, to)]
        same = wanted.casefold() == found.casefold() if any_case else wanted == found
        return (then, to, captures, rounds) if same and to >= 0 else None

    return step
