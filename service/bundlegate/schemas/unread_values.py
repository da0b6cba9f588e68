"""Judges a value that is still text, at a fraction of the cost of reading it exactly, and without a stall.

The value is decoded with floats, only to be judged. If that shows it to be valid beyond doubt, its own text goes on.
Otherwise it is read exactly, like any other.
"""

import re
from itertools import chain
from typing import Any

import msgspec

from bundlegate import jsontext
from bundlegate.json_census import Census
from bundlegate.offload import give_way, judging
from bundlegate.payloads import Unread
from bundlegate.schemas.compiling import Manner, Validator
from bundlegate.schemas.faults import Fault

_QUICK_BYTES = 2 << 20
"""A text up to this size is decoded and judged in one turn of the loop."""
_QUICK_EXACT_BYTES = 128 << 10
_PIECE_BYTES = 1 << 20
_MAX_DESCENTS = 3
_MAX_SPLIT_MEMBERS = 1000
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
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            pass  # the exact reading says what is wrong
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
    is_large = census.size > _QUICK_BYTES
    if is_large:
        await give_way()
    value = await _in_pieces(text, census, _MAX_DESCENTS) if is_large else _decode(text)
    if type(value) is not dict and type(value) is not list:
        return None
    levels, members = _extent(value, census)
    if levels > unread.max_depth - unread.outer_depth:
        return None
    if is_large:
        await give_way()
    if not _has_sound_numbers(value, unread, validator):
        return None
    if is_large:
        await give_way()
    if validator and not validator.accepts_floats(value, levels, manner):
        return None
    if is_large:
        await give_way()
        del value
        await give_way()
    if members != census.members or census.size <= _ALWAYS_COMPACTED_BYTES or b"\n" in text or b"\r" in text:
        text = msgspec.json.format(text, indent=-1)
    # Of a repeated key only the last value has been judged, and the receiver may take another.
    return text if members == census.members or members == text.count(b'":') else None


def _extent(value: Any, census: Census) -> tuple[int, int]:
    """Its levels, and the members of all its objects."""
    level, unseen, levels, members = [value], census.objects + census.arrays, 0, 0
    while level:
        objects = [each for each in level if type(each) is dict]
        levels, members, unseen = levels + 1, members + sum(map(len, objects)), unseen - len(level)
        if not unseen:
            break
        level = [each for each in _children(level, objects) if type(each) is dict or type(each) is list]
    return levels, members


def _children(level: list[Any], objects: list[dict[str, Any]]) -> "chain[Any]":
    arrays = [each for each in level if type(each) is list] if len(objects) < len(level) else ()
    return chain(chain.from_iterable(map(dict.values, objects)), chain.from_iterable(arrays))


def _has_sound_numbers(value: Any, unread: Unread, validator: Validator | None) -> bool:
    """Bounds here are whole numbers, so rounding can change a verdict only where it makes a fraction whole."""
    numerals = unread.text.translate(_NUMERALS, b"+-")
    is_long = _PAST_A_FLOAT in numerals
    if (is_long or (unread.census.letters_e and b"e000" in numerals)) and _PAST_THE_LIMITS.search(numerals):
        return False
    level = [value] if is_long and validator and validator.minds_whole_numbers else []
    while level:
        children = list(_children(level, [each for each in level if type(each) is dict]))
        if any(map(float.is_integer, [each for each in children if type(each) is float])):
            return False
        level = [each for each in children if type(each) is dict or type(each) is list]
    return True


async def _in_pieces(text: Any, census: Census, descents: int) -> Any:
    """Other requests get their turns, where the bulk is an array of records."""
    if len(text) > _PIECE_BYTES and descents and census.objects + census.arrays > _MAX_SPLIT_MEMBERS:
        if _WITH_CONTAINERS.match(text):
            items, value = _items(text), []
            count = max(1, len(items) * _PIECE_BYTES // len(text))
            for start in range(0, len(items), count):
                await give_way()
                value += _decode(b"[%b]" % b",".join(items[start : start + count]))
            return value
        if memoryview(text)[0] == ord("{") and len(members := _members(text)) <= _MAX_SPLIT_MEMBERS:
            await give_way()
            return {name: await _in_pieces(member, census, descents - 1) for name, member in members.items()}
    return _decode(text)
