"""Reads JSON with floats, where that is sure to give the same verdicts as reading it exactly.

Floats are several times quicker to decode and to judge than `Decimal`. The value is never written out again with
other digits: the text itself goes on. Whatever is in doubt here is left to the exact reading, which also words errors.
"""

import functools
import re
from collections.abc import Callable
from itertools import chain
from typing import Any

import jsonschema_rs
import msgspec

from bundlegate.core import jsontext
from bundlegate.core.json_census import Census
from bundlegate.core.payloads import MAX_DIGITS
from bundlegate.schemas.compiling import CompiledSchema
from bundlegate.schemas.tables import table_in

_ALWAYS_COMPACTED_BYTES = 64 << 10
# Digits and the point become zeros, and whatever can stand before a number becomes a space.
_NUMERALS = bytes.maketrans(b"123456789.E:,[\t\r\n", b"0000000000e      ")
_PAST_A_FLOAT = b"0" * 16
_LONG_NUMBER, _LONG_EXPONENT = re.compile(rb" 0{%d}" % MAX_DIGITS), re.compile(rb" 0++e000")
# A number of 100 digits shows 5 digits in a row among every 20th byte, which most texts do not.
_STRIDE = 20
_DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_format = msgspec.json.format


def read_with_floats(
    text: bytes, census: Census | None, max_depth: int, schema: CompiledSchema
) -> tuple[Any, bytes] | None:
    """The value and its JSON on one line, or None if the text may break a limit, repeat a key or lose a digit."""
    try:
        value = _decode(text)
    except _DECODING_ERRORS:
        return None
    if census is None:
        line = _short_line(text, value, max_depth, schema)
    else:
        depth, members = _depth_and_members(value, census.objects + census.arrays)
        is_sound = 0 < depth <= max_depth and _has_sound_numbers(text, census, value, schema)
        line = _long_line(text, census, members) if is_sound else None
    return (value, line) if line else None


def accept_in_pieces(
    text: bytes, census: Census, max_depth: int, schema: CompiledSchema, accepts: Callable[[Any], bool]
) -> bytes | None:
    """The JSON on one line, if it is a table and `accepts` says yes to it with each few rows in place of all."""
    try:
        table = table_in(text, schema.root)
        if not table or not _has_sound_numbers(table.frame_text, census, table.frame, schema):
            return None
        deepest, members = _depth_and_members(table.frame, len(text))
        is_flat = census.objects + census.arrays == table.depth + 1
        for piece in table.pieces:
            table.rows[:] = _decode(piece)
            depth, found = _depth_and_members(table.rows, 1 if is_flat else piece.count(b"{") + piece.count(b"["))
            deepest, members = max(deepest, table.depth + depth), members + found
            # An empty piece would hide a stray comma.
            if not (table.rows and _has_sound_numbers(piece, census, table.rows, schema) and accepts(table.frame)):
                return None
    except _DECODING_ERRORS:
        return None
    return _long_line(text, census, members) if deepest <= max_depth else None


def _short_line(text: bytes, value: Any, max_depth: int, schema: CompiledSchema) -> bytes | None:
    """A short text is quickest to check by writing its value out again."""
    if len(text) > 2 * max_depth and not _depth_test(max_depth)(value):
        return None
    if len(text) > MAX_DIGITS and _may_have_long_number(text):
        return None
    # If the value is written as it came, then no key was repeated and each float stands for exactly its digits.
    if (line := _encode(value)) == text or line == _format(text, indent=-1):
        return line
    is_sound = _has_sound_fractions(text, value, schema, may_have_exponents=True)
    return _encode(jsontext.verbatim(text)) if is_sound else None


def _long_line(text: bytes, census: Census, members: int) -> bytes | None:
    """A long text goes on as it is, unless it has more members than were decoded from it."""
    if members != census.members or len(text) <= _ALWAYS_COMPACTED_BYTES or b"\n" in text or b"\r" in text:
        text = _format(text, indent=-1)
    # Of a repeated key only the last value would be judged, and the receiver may take another.
    return text if members == census.members or members == text.count(b'":') else None


@functools.cache
def _depth_test(max_depth: int) -> Callable[[Any], bool]:
    """A schema with one subschema for each level is quicker than any walk in Python."""
    below = [{"$ref": f"#/levels/{level + 1}"} for level in range(max_depth)]
    levels: list[Any] = [{"items": inner, "additionalProperties": inner} for inner in below]
    levels.append({"type": ["string", "number", "boolean", "null"]})
    return jsonschema_rs.Draft202012Validator({"$ref": "#/levels/0", "levels": levels}).is_valid


def _depth_and_members(value: Any, containers: int) -> tuple[int, int]:
    """The value has at most this many arrays and objects. Once all are found, their contents need no look."""
    objects, arrays = _sorted_out([value])
    depth = members = 0
    while objects or arrays:
        depth, members = depth + 1, members + sum(map(len, objects))
        if not (containers := containers - len(objects) - len(arrays)):
            break
        objects, arrays = _sorted_out(_children(objects, arrays))
    return depth, members


def _sorted_out(values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The objects and the arrays among these values."""
    kinds = set(map(type, values))
    objects, arrays = (
        [] if kind not in kinds else values if len(kinds) == 1 else [each for each in values if type(each) is kind]
        for kind in (dict, list)
    )
    return objects, arrays


def _children(objects: list[Any], arrays: list[Any]) -> list[Any]:
    if len(arrays) == 1 and not objects:
        return arrays[0]  # type: ignore[no-any-return]
    return [*chain.from_iterable(map(dict.values, objects)), *chain.from_iterable(arrays)]


def _has_sound_numbers(text: bytes, census: Census, value: Any, schema: CompiledSchema) -> bool:
    if _may_have_long_number(text):
        return False
    has_fractions = census.points or census.letters_e
    return not has_fractions or _has_sound_fractions(text, value, schema, may_have_exponents=census.letters_e > 0)


def _may_have_long_number(text: bytes) -> bool:
    if text[::_STRIDE].translate(_NUMERALS).find(b"0" * (MAX_DIGITS // _STRIDE)) < 0:
        return False
    numerals = text.translate(_NUMERALS, b"+-")
    return numerals.find(b"0" * MAX_DIGITS) >= 0 and _LONG_NUMBER.search(b" " + numerals) is not None


def _has_sound_fractions(text: bytes, value: Any, schema: CompiledSchema, *, may_have_exponents: bool) -> bool:
    """Floats keep all numbers of up to 15 digits apart, unless they have an exponent of three digits."""
    minds_rounding = schema.reads_all_digits or schema.minds_whole_numbers
    if not (minds_rounding or may_have_exponents):
        return True
    numerals = text.translate(_NUMERALS, b"+-")
    if may_have_exponents and numerals.rfind(b"e000") >= 0 and _LONG_EXPONENT.search(b" " + numerals):
        return False
    if not minds_rounding or numerals.find(_PAST_A_FLOAT) < 0:
        return True
    # Where all bounds are whole numbers, rounding can change a verdict only if it makes a fraction whole.
    level = [value]
    while level:
        floats = [each for each in level if type(each) is float]
        if floats and (schema.reads_all_digits or any(map(float.is_integer, floats))):
            return False
        level = _children(*_sorted_out(level))
    return True
