"""Writes Markdown in which someone else's text stays text, on a page and on a terminal."""

import re
from collections.abc import Iterable, Sequence

_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Python calls these printable, but they show nothing: fillers, the blank Braille cell and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# An underscore inside a word is not markup, and names are full of them, so it is left as it is.
_MARKUP = re.compile(r"[\\`*\[\]|~$#{]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def visible(line: str) -> str:
    """Writes control characters as JSON escapes, so that compact JSON is still the same JSON."""
    return _UNSEEN.sub(lambda match: as_escapes(match[0]), line)


def revealed(line: str, also: re.Pattern[str] | None = None) -> str:
    """Escapes every character that a model reads but a reviewer cannot see, and whatever `also` matches."""
    if not line.isprintable():
        line = "".join(each if each.isprintable() else as_escapes(each) for each in line)
    for pattern in filter(None, (_BLANK, also)):
        line = pattern.sub(lambda match: as_escapes(match[0]), line)
    return line


def as_escapes(characters: str) -> str:
    return "".join(f"\\u{unit}" for unit in characters.encode("utf-16-be", "surrogatepass").hex(" ", 2).split())


def text(prose: str) -> str:
    """Escapes prose into one line of Markdown, which also fits in a table's cell."""
    return "<br>".join(_escaped(line.strip()) for line in prose.strip().expandtabs(1).splitlines())


def code(literal: str) -> str:
    shown = visible(literal)
    # In a code span a pipe is written one way inside a table and another way outside it.
    if not shown or shown != shown.strip() or "|" in shown or "`" in shown:
        return f"<code>{_escaped(shown)}</code>"
    return f"`{shown}`"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _escaped(line: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", visible(line))).translate(_ENTITIES)
