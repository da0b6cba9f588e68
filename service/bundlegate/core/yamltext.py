"""Reads YAML 1.2 into the values of JSON. It rounds no number, and it bounds nesting and the expansion of aliases.

libyaml parses the text, and this module builds the values from its events. PyYAML's own loader follows YAML 1.1, where
`no` is false, `010` is 8 and a date is an object. Building in Python also lets other threads run during a large text.
"""

import re
from typing import Any

import yaml

from bundlegate.core import jsontext

Marks = dict[int, dict[str, tuple[int, int]]]
"""By the id of each mapping and sequence, the line and the column of each member, counted from 1."""

_WORDS = {"": None, "~": None} | {
    spelt(word): value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelt in (str.lower, str.title, str.upper)
}
_NUMBER = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]{0,200})(?:(\.)([0-9]{0,200}))?([eE][-+]?[0-9]{1,3})?")
_OTHER_BASE = re.compile(r"0o[0-7]{1,200}|0x[0-9a-fA-F]{1,200}")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_WEIGHT_OF_A_VALUE = 8
_FREE_WEIGHT = 1 << 20
_MAX_GROWTH = 10
_MERGE = "<<"
# libyaml refuses these, or takes them for line breaks. It is given characters of a private plane in their place.
_STAND_INS = {code: 0x100000 + code for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
_ORIGINALS = {stand_in: code for code, stand_in in _STAND_INS.items()}
_NEEDS_STAND_IN = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_FALSE_SPACES = ("\xa0", "\u3000")
_FALSE_INDENT = "a key is indented with a no-break space or a full-width space. Use plain ones"
_LINES_LATE = 3
_COMMON_MISTAKES = [
    (re.compile(rb"```|~~~"), "is a Markdown fence. Remove it"),
    (re.compile(rb" *\t"), "is indented with a tab. Use spaces"),
    (re.compile(rb"[ -]*(?:[^\s:]+:)?\xc2\xa0"), "has a no-break space, as text from a web page may. Use a plain one"),
    (re.compile(rb" *\xe3\x80\x80"), "is indented with a full-width space. Use plain ones"),
]


class YamlError(Exception):
    """The message says why the text cannot be read."""

    def __init__(self, reason: str, mark: Any = None) -> None:
        super().__init__(reason)
        self.position = (mark.line + 1, mark.column + 1) if mark else None


def decode(text: bytes, max_depth: int, marks: Marks | None = None, reader: "type[Reader] | None" = None) -> Any:
    """The text is UTF-8. Keys are strings, and fractions are `Decimal`. Of a repeated key the last value counts."""
    try:
        return (reader or Reader)(text, max_depth, marks).document()
    except yaml.MarkedYAMLError as error:
        if "Unicode character escape" in str(error.problem) and (joined := _ESCAPE.sub(_joined, text)) != text:
            return decode(joined, max_depth, marks, reader)
        reason = " ".join(filter(None, [error.context, error.problem]))
        # A quote that is never closed is noticed at the end of the text, and the place to show is where it opens.
        mark = error.context_mark if "quoted scalar found unexpected" in reason else error.problem_mark
        raise YamlError(reason + _usual_cause(text, mark), mark) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(f"{error.reason} (byte {error.position})") from None


def _usual_cause(text: bytes, mark: Any) -> str:
    """Looks for a common mistake in the last few lines, because libyaml may notice it late and does not name it."""
    lines = jsontext.without_bom(text).splitlines()[: mark.line + 1] if mark else []
    for number, line in list(enumerate(lines, 1))[: -_LINES_LATE - 1 : -1]:
        for pattern, cause in _COMMON_MISTAKES:
            if pattern.match(line):
                return f". Line {number} {cause}"
    return ""


def _joined(escape: re.Match[bytes]) -> bytes:
    """Java and JSON write an emoji as a pair of escapes. libyaml refuses the pair, so it gets a single escape."""
    return b"\\U%08X" % ord(jsontext.decode(b'"%s"' % escape[1], 1)) if escape[1] else escape[0]


class Reader:
    """A subclass can build other values, or refuse more, by overriding the public methods."""

    def __init__(self, text: bytes, max_depth: int, marks: Marks | None) -> None:
        if has_stand_ins := bool(_NEEDS_STAND_IN.search(text)):
            text = text.decode().translate(_STAND_INS).encode()
        self._has_stand_ins = has_stand_ins
        self.next_event: Any = yaml.CBaseLoader(text).get_event
        self._max_depth = max_depth
        self._marks = marks
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """By anchor: its value, and the size and the depth that each alias of it adds to the document."""
        self._weight = self._deepest = 0
        self._max_weight = _FREE_WEIGHT + _MAX_GROWTH * len(text)

    def document(self) -> Any:
        found = None
        while event := self.next_event():
            if type(event) is yaml.DocumentStartEvent and (value := self.value(self.next_event(), 0)) is not None:
                if found is not None:
                    raise YamlError("it holds more than one document", event.start_mark)
                found = value
        return found

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._aliased(event, depth)
        weight, deepest = self._weight, self._deepest
        self._weight += _WEIGHT_OF_A_VALUE
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            self._weight += len(event.value)
            if self._has_stand_ins:
                event.value = event.value.translate(_ORIGINALS)
            value = self.scalar(event)
        else:
            self._reach(depth + 1, event)
            value = self.collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - weight, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def scalar(self, event: Any) -> Any:
        return event.value if event.style or event.tag in _TEXT_TAGS else plain_value(event.value)

    def collection(self, event: Any, depth: int) -> Any:
        return self._mapping(depth) if type(event) is yaml.MappingStartEvent else self._sequence(depth)

    def _aliased(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise YamlError("an alias names no anchor before it, or the very value that holds it", event.start_mark)
        value, weight, height = self._anchors[event.anchor]
        self._weight += weight
        if self._weight > self._max_weight:
            reason = f"its aliases expand it to over {_MAX_GROWTH} times its size (an alias bomb)"
            raise YamlError(reason, event.start_mark)
        self._reach(depth + height, event)
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._max_depth:
            raise YamlError(str(jsontext.TooDeepError(self._max_depth)), event.start_mark)
        self._deepest = max(self._deepest, depth)

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            self.note_member(items, str(len(items)), event)
            items.append(self.value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self.value(event, depth)
            if isinstance(key, dict | list):
                raise YamlError("a key is not text; put a value such as {id} in quotes", event.start_mark)
            key = getattr(event, "value", str(key))
            if key.startswith(_FALSE_SPACES) and not getattr(event, "style", ""):  # YAML would misread the nesting
                raise YamlError(_FALSE_INDENT, event.start_mark)
            value = self.value(self.next_event(), depth)
            merged = value if isinstance(value, list) else [value]
            if key == _MERGE and not getattr(event, "style", "") and all(isinstance(each, dict) for each in merged):
                members.update({k: v for each in reversed(merged) for k, v in each.items() if k not in members})
            else:
                self.note_member(members, key, event)
                members[key] = value
        return members

    def note_member(self, holder: Any, key: str, event: Any) -> None:
        if self._marks is not None:
            self._marks.setdefault(id(holder), {})[key] = event.start_mark.line + 1, event.start_mark.column + 1


def plain_value(text: str) -> Any:
    """Reads an unquoted scalar by YAML's core schema. `.inf` and `.nan` stay text, since JSON has neither."""
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        sign, whole, point, fraction, exponent = number.groups("")
        spelling = f"{sign.strip('+')}{int(whole or 0)}{point and '.' + (fraction or '0')}{exponent}"
        return jsontext.decode(spelling.encode(), 1)
    return int(text, 0) if _OTHER_BASE.fullmatch(text) else text
