"""Cuts a text at the quotation marks of its JSON strings, and puts it together again with only some parts changed.

Decoding JSON and walking through it would cost several times as much. It would also lose a repeated key, and fail on
JSON that stands in prose or was cut short.
"""

import json
import re
from collections.abc import Iterator

import msgspec

from bundlegate.core.possessive import any_number_of

_STRING = re.compile(r'"(?<!\\")([^"\\\n]*+' + any_number_of(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\n]*+') + ')"')
# A quotation mark between the strings starts one that was cut short.
_SCALAR = re.compile(r'\s*:\s*(-?[0-9][0-9.eE+-]*|true|false|"[^"\n]*"?|[\[{]|\Z)')
_BRACKET = re.compile(r"[\[\]{}]")
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode
_encode = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder(strict=False).raw_decode


class Parts:
    """The parts with odd indexes are the strings, and the others are what stands between them."""

    def __init__(self, text: str) -> None:
        self.is_json = text.lstrip().startswith(("{", "[", '"')) and _is_json(text)
        self._has_stand_ins = self.is_json and '\\"' in text
        if self._has_stand_ins:  # valid JSON holds neither of these two characters
            text = text.replace("\\\\", "\0\0").replace('\\"', "\1").replace("\0", "\\")
        self._spelt = text.split('"') if self.is_json or '"' not in text else _STRING.split(text)
        self.decoded = self._spelt.copy()
        self.escaped: list[int] = []
        """The indexes of the strings that have escapes."""
        if "\\" in text or self._has_stand_ins:
            self.escaped = [2 * at + 1 for at, part in enumerate(self._spelt[1::2]) if "\\" in part or "\1" in part]
        for index in self.escaped:
            self.decoded[index] = _decode(f'"{self._with_quotes(self._spelt[index])}"')[0]

    def replace(self, index: int, text: str) -> None:
        """`text` is the part's new decoded value. It may need escapes only if the old one did."""
        self.decoded[index] = text
        if index % 2 and ((has_escapes := "\\" in self._spelt[index]) or self.is_json):
            text = _encode(text)[1:-1]
            # Half of a surrogate pair, which remains of an emoji that was cut in two, can be written only as an escape.
            text = text.encode(errors="backslashreplace").decode() if has_escapes else text
        self._spelt[index] = text

    def members_named(self, names: set[str]) -> Iterator[int]:
        """Yields the index of each key that is one of these names."""
        for at in [at for at, part in enumerate(self.decoded[1::2]) if part in names]:
            if _SCALAR.match(self.decoded[2 * at + 2]):
                yield 2 * at + 1

    def value_after(self, key: int) -> tuple[int, int, int]:
        """Where a key's value starts in the next part, and the part and the place in which it ends."""
        found = _SCALAR.match(self.decoded[key + 1])
        assert found
        start = found.start(1)
        if not found[1]:  # it is a string, unless the text ends here
            return (start, key + 3, 0) if key + 3 < len(self.decoded) else (start, key + 1, start)
        if found[1] not in "[{":
            return start, key + 1, found.end()
        depth = 0
        for index in range(key + 1, len(self.decoded), 2):
            for bracket in _BRACKET.finditer(self.decoded[index]):
                if not (depth := depth + (1 if bracket[0] in "[{" else -1)):
                    return start, index, bracket.end()
        return start, len(self.decoded) - 1, len(self.decoded[-1])

    def text(self, start: int = 0, end: int | None = None) -> str:
        return self._with_quotes('"'.join(self._spelt[start:end]))

    def _with_quotes(self, text: str) -> str:
        return text.replace("\1", '\\"') if self._has_stand_ins else text


def _is_json(text: str) -> bool:
    try:
        _check_syntax(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True
