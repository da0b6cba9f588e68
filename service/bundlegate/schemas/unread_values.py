"""Judges a value that is still text, at a fraction of the cost of reading it exactly, and without a stall.

The value is decoded with floats, only to be judged. If that shows it to be valid beyond doubt, its own text goes on.
Otherwise it is read exactly, like any other.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.offload import give_way, judging
from bundlegate.core.payloads import Unread
from bundlegate.schemas.compiling import Manner, Validator
from bundlegate.schemas.faults import Fault

_QUICK_BYTES = 2 << 20
"""A text up to this size is decoded and judged in one turn of the loop."""
_QUICK_EXACT_BYTES = 128 << 10
_PIECE_BYTES, _PIECES_IN_A_TURN = 128 << 10, 8
_MAX_FRAME_BYTES = 16 << 10
_MAX_DESCENTS = 3
_FEW_MEMBERS = 1000
_ALWAYS_COMPACTED_BYTES = 64 << 10

# Digits and the point become zeros, and what can stand before a number a space. Signs are dropped.
_NUMERALS = bytes.maketrans(b"123456789.E:,[\t\r\n", b"0000000000e      ")
_PAST_A_FLOAT = b" " + b"0" * 16
_PAST_THE_LIMITS = re.compile(rb" (?:0{100}|0++e000)")
_WITH_CONTAINERS = re.compile(rb"\[\s*[\[{]")
_decode = msgspec.json.Decoder().decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


async def judge_unread(validator: Validator | None, unread: Unread, manner: Manner) -> tuple[list[Fault], bytes]:
    """The first faults, or else the JSON on one line, with each number as it was spelt. Raises JsonError."""
    census = unread.census
    if validator is None or validator.takes_floats(census.values + census.size // 32, census.size, manner):
        try:
            if text := await _plainly_valid(validator, unread, manner):
                return [], text
        except (_DoubtError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            pass  # the exact reading says what is wrong, if anything is
    if census.size > _QUICK_EXACT_BYTES:
        return await judging(_judged_exactly, validator, unread, manner)
    return _judged_exactly(validator, unread, manner)


def _judged_exactly(validator: Validator | None, unread: Unread, manner: Manner) -> tuple[list[Fault], bytes]:
    payload = unread.read()
    faults, checked = validator.judge(payload.value, manner) if validator else ([], payload.value)
    if faults:
        return faults, b""
    return [], payload.take_spelt() if checked is payload.value else jsontext.encode(checked)


async def _plainly_valid(validator: Validator | None, unread: Unread, manner: Manner) -> bytes | None:
    text, census = unread.text, unread.census
    look = _Look(validator, manner, unread.max_depth - unread.outer_depth)
    if is_large := census.size > _QUICK_BYTES:
        await give_way()
    if is_large and census.objects + census.arrays > _FEW_MEMBERS and (table := _table_in(text)):
        await _judge_table(table, look)
    else:
        value = look.decoded(text, census.objects + census.arrays)
        if is_large:
            await give_way()
        look.judge(value)
    if is_large:
        await give_way()
    if look.members != census.members or census.size <= _ALWAYS_COMPACTED_BYTES or b"\n" in text or b"\r" in text:
        text = msgspec.json.format(text, indent=-1)
    # Of a repeated key only the last value has been judged, and the receiver may take another.
    return text if look.members == census.members or look.members == text.count(b'":') else None


class _DoubtError(Exception):
    """Only the exact reading can tell."""


class _Look:
    """At one value, which may come in parts. Its methods raise _DoubtError."""

    def __init__(self, validator: Validator | None, manner: Manner, max_levels: int) -> None:
        self.validator = validator
        self.members = 0
        """Of all the objects that it has decoded."""
        self._manner = manner
        self._max_levels = max_levels
        self._levels = 0

    def decoded(self, text: bytes, containers: int, outer_depth: int = 0) -> Any:
        """The text has at most this many arrays and objects."""
        value = _decode(text)
        level, depth = [value], outer_depth
        while level and type(value) in (dict, list):
            objects = [each for each in level if type(each) is dict]
            self.members += sum(map(len, objects))
            depth, containers = depth + 1, containers - len(level)
            level = _containers_among(_children(level, objects)) if containers else []
        self._levels = max(self._levels, depth)
        if not outer_depth < depth <= self._max_levels or not self._has_sound_numbers(text, value):
            raise _DoubtError
        return value

    def judge(self, value: Any) -> None:
        if self.validator and not self.validator.accepts_floats(value, self._levels, self._manner):
            raise _DoubtError

    def _has_sound_numbers(self, text: bytes, value: Any) -> bool:
        """Bounds here are whole numbers, so rounding can change a verdict only where it makes a fraction whole."""
        numerals = text.translate(_NUMERALS, b"+-")
        is_long = _PAST_A_FLOAT in numerals
        if (is_long or b"e000" in numerals) and _PAST_THE_LIMITS.search(numerals):
            return False
        level = [value] if is_long and self.validator and self.validator.minds_whole_numbers else []
        while level:
            children = list(_children(level, [each for each in level if type(each) is dict]))
            if any(map(float.is_integer, [each for each in children if type(each) is float])):
                return False
            level = _containers_among(children)
        return True


def _children(level: list[Any], objects: list[dict[str, Any]]) -> Iterable[Any]:
    arrays = [each for each in level if type(each) is list] if len(objects) < len(level) else ()
    return chain(chain.from_iterable(map(dict.values, objects)), chain.from_iterable(arrays))


def _containers_among(values: Iterable[Any]) -> list[Any]:
    return [each for each in values if type(each) is dict or type(each) is list]


class _Table(NamedTuple):
    """A value whose bulk is one array of records."""

    frame: bytes
    """The value with that array empty."""
    path: tuple[str, ...]
    rows: Any


def _table_in(text: Any, path: tuple[str, ...] = ()) -> _Table | None:
    if _WITH_CONTAINERS.match(text):
        return _Table(b"[]", path, text)
    if len(path) == _MAX_DESCENTS or memoryview(text)[0] != ord("{") or len(members := _members(text)) > _FEW_MEMBERS:
        return None
    for name, member in members.items():
        if len(text) - len(member) < _MAX_FRAME_BYTES and (table := _table_in(member, (*path, name))):
            return table._replace(frame=jsontext.encode(members | {name: msgspec.Raw(table.frame)}))
    return None


async def _judge_table(table: _Table, look: _Look) -> None:
    """A few rows at a time, which stay in the processor's cache. Other requests get their turns meanwhile."""
    value = look.decoded(table.frame, len(table.frame))
    held = jsontext.value_at(value, table.path)
    is_row_by_row = look.validator is None or look.validator.judges_each_item_alone(table.path)
    await give_way()
    rows = _items(table.rows)
    count = max(1, len(rows) * _PIECE_BYTES // len(table.rows))
    for turn, start in enumerate(range(0, len(rows), count)):
        if turn % _PIECES_IN_A_TURN == 0:
            await give_way()
        piece = b"[%b]" % b",".join(rows[start : start + count])
        held += look.decoded(piece, piece.count(b"{") + piece.count(b"["), len(table.path))
        if is_row_by_row:
            look.judge(value)
            held.clear()
    if not is_row_by_row:
        look.judge(value)
