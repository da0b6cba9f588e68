"""Cuts a large value into pieces where its bulk is one array, as in `{"total": 9000, "rows": [...]}`.

A few rows at a time stay in the processor's cache and reuse the same memory. That makes checking a table of 10 MB a
quarter cheaper than decoding it whole.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from bundlegate.schemas.rules import ALWAYS, Rule

_PIECE_BYTES = 64 << 10
_MAX_FRAME_BYTES = 16 << 10
_START_OF_A_ROW = re.compile(rb'\s*(\{\s*"[^"]*"|["\[]?)')
_decode = msgspec.json.Decoder().decode


class Table(NamedTuple):
    frame_text: bytes
    frame: Any
    """The value, with the array empty."""
    rows: list[Any]
    """That empty array."""
    depth: int
    """How many objects are around the array."""
    pieces: Iterator[bytes]
    """The array's text, cut at commas and put in brackets. If every piece is JSON, every cut was between two rows."""


def table_in(text: bytes, root: Rule) -> Table | None:
    """None also where the schema could tell the pieces from the whole, as with `maxItems`. Raises as decoding does."""
    start, end = text.find(b"[", 0, _MAX_FRAME_BYTES) + 1, text.rfind(b"]", -_MAX_FRAME_BYTES)
    if not 0 < start < end:
        return None
    # The brackets are those of one array if putting a row between them changes just that array.
    frame, probe = _decode(frame_text := text[:start] + text[end:]), _decode(text[:start] + b"0" + text[end:])
    rows, rule, depth = frame, root.same_as or root, 0
    while type(rows) is type(probe) is dict and _judges_members_apart(rule, dict):
        if not (names := [name for name in rows if rows[name] != probe.get(name)]):
            return None
        rule = rule.properties.get(names[0]) or rule.additional or ALWAYS
        rows, probe, rule, depth = rows[names[0]], probe.get(names[0]), rule.same_as or rule, depth + 1
    if (rows, probe) != ([], [0]) or not _judges_members_apart(rule, list):
        return None
    return Table(frame_text, frame, rows, depth, _pieces(text, start, end))


def _judges_members_apart(rule: Rule, kind: type) -> bool:
    is_sole = rule.sole_rule_for(kind) is rule and not rule.unevaluated and not rule.forbidden
    return is_sole and rule.assertions.keys() <= {"type"}


def _pieces(text: bytes, start: int, end: int) -> Iterator[bytes]:
    """It guesses that a row begins after a comma where the text looks like the start of the first row."""
    first = _START_OF_A_ROW.match(text, start)
    before_a_row = re.compile(rb",\s*" + re.escape(first[1] if first else b""))
    while cut := before_a_row.search(text, start + _PIECE_BYTES, end):
        yield b"[%b]" % text[start : cut.start()]
        start = cut.start() + 1
    yield b"[%b]" % text[start:end]
