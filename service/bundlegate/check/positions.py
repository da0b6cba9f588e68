"""Where a finding is in a manifest's text. Lines and columns start at 1, and a column counts characters."""

import json
import re
from bisect import bisect_right
from typing import NamedTuple

from bundlegate import jsontext

_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_LINE_END = re.compile(r"\r\n?|\n")
_read = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).raw_decode


class Position(NamedTuple):
    line: int
    column: int


class Positions:
    """Reads only the objects and arrays that a pointer passes through, each of them once."""

    def __init__(self, text: bytes) -> None:
        self._bytes = jsontext.without_bom(text)
        self._text = self._bytes.decode(errors="replace")
        self._line_starts = [0, *(end.end() for end in _LINE_END.finditer(self._text))]
        self._members: dict[int, dict[str, tuple[int, int]]] = {}

    def of(self, pointer: str) -> Position:
        """Of a member, its key. Of something that is missing, the nearest thing that would hold it."""
        start = value = self._skip(0)
        for step in pointer.split("/")[1:]:
            if value not in self._members:
                self._members[value] = self._members_at(value)
            if (member := self._members[value].get(step.replace("~1", "/").replace("~0", "~"))) is None:
                break
            start, value = member
        return self._at(start)

    def of_syntax_error(self, max_depth: int) -> Position | None:
        offset = None
        try:
            self._bytes.decode()
            jsontext.decode(self._bytes, max_depth)
        except UnicodeDecodeError as error:
            offset = error.start
        except jsontext.JsonError as error:
            offset = error.offset
        return None if offset is None else self._at(len(self._bytes[:offset].decode(errors="ignore")))

    def _members_at(self, at: int) -> dict[str, tuple[int, int]]:
        """Where each member starts, and where its value does. Of a repeated key the last counts, as in admission."""
        members: dict[str, tuple[int, int]] = {}
        opener = self._text[at]
        if opener not in "{[":
            return members
        at = self._skip(at + 1)
        while self._text[at] not in "}]":
            start, key = at, str(len(members))
            if opener == "{":
                key, at = _read(self._text, at)
                at = self._skip(at)
            members[key] = start, at
            at = self._skip(_read(self._text, at)[1])
        return members

    def _skip(self, at: int) -> int:
        between = _BETWEEN.match(self._text, at)
        return between.end() if between else at

    def _at(self, offset: int) -> Position:
        line = bisect_right(self._line_starts, offset)
        return Position(line, offset - self._line_starts[line - 1] + 1)
