"""Cuts a part out of a long text at whole lines, or out of a long JSON value at whole items."""

import re
from typing import Any, Literal, NamedTuple

from msgspec import Raw

from bundlegate.core.jsontext import ITEMS, MEMBERS, STRING, encode, shown

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MAX_STEPS, _MAX_NAME_BYTES = 4, 40


class Page(NamedTuple):
    text: bytes
    unit: Literal["items", "lines"]
    shown: int
    total: int
    path: str = ""
    """The part of a JSON value that is cut, in JMESPath."""
    too_long: str = ""
    """The item after those that are shown, in JMESPath, if it does not fit by itself.

    If it is a member of an object, the page ends with as much of its beginning as fits.
    """
    names: str = ""
    """The first names of an object, if one of its members is too long."""


def page_of_text(text: bytes, offset: int, room: int, limit: int) -> Page:
    """The page takes `room` bytes at most. `limit` is the same for all pages of one text, and decides its units."""
    lines = _lines(text.decode(), limit)
    count = _fitting([len(line.encode()) for line in lines[offset : offset + room]], room)
    return Page("".join(lines[offset : offset + count]).encode(), "lines", count, len(lines))


def page_of_json(text: bytes, offset: int, room: int, limit: int, steps: int = _MAX_STEPS) -> Page:
    """`text` has no spaces between its tokens. Little around one long part, such as a count, stays on every page."""
    if text[:1] not in b'[{"':  # A number can have thousands of digits.
        return page_of_text(text, offset, room, limit)
    holders: list[tuple[Any, Any]] = []
    part, path = text, ""
    while part[:1] in b"[{" and len(holders) < steps and (step := _long_part(part, len(text) - limit // 4)):
        if bytes(step[0][step[1]])[:1] not in b'[{"':
            break
        holders.append(step)
        part, path = bytes(step[0][step[1]]), _extended(path, step[1])
    room -= len(text) - len(part)
    if part[:1] == b'"':
        lines = _lines(STRING.decode(part), limit)
        count = _fitting([len(encode(line)) - 2 for line in lines[offset : offset + room]], room - 2)
        page = Page(encode("".join(lines[offset : offset + count])), "lines", count, len(lines), path)
    elif part[:1] == b"[":
        page = _page_of_items(part, offset, room, path)
    else:
        page = _page_of_members(part, offset, room, path, limit, steps - len(holders))
    value: Any = Raw(page.text)
    for holder, key in reversed(holders):
        holder[key], value = value, holder
    return page._replace(text=encode(value))


def _long_part(text: bytes, least: int) -> tuple[Any, str | int] | None:
    """A list of several items is cut itself, so that an offset always counts the items that a reader sees."""
    if text[:1] == b"[":
        items = ITEMS.decode(text)
        return (items, 0) if len(items) == 1 and len(items[0]) >= max(least, 1) else None
    members = MEMBERS.decode(text)
    name = max(members, key=lambda name: len(members[name]), default=None)
    is_long = name is not None and len(members[name]) >= max(least, 1) and len(name.encode()) <= _MAX_NAME_BYTES
    return (members, name or "") if is_long else None


def _page_of_items(text: bytes, offset: int, room: int, path: str) -> Page:
    items = ITEMS.decode(text)
    pieces = items[offset : offset + room]
    count = _fitting([len(piece) + 1 for piece in pieces], room - 1)
    too_long = _extended(path, offset) if pieces and not count else ""
    return Page(encode(pieces[:count]), "items", count, len(items), path, too_long)


def _page_of_members(text: bytes, offset: int, room: int, path: str, limit: int, steps: int) -> Page:
    """`steps` says how many levels further down the beginning of a long member may be looked for."""
    members = MEMBERS.decode(text)
    names = list(members)[offset : offset + room]
    sizes = [len(encode(name)) + len(members[name]) + 2 for name in names]
    count = _fitting(sizes, room - 1)
    fitting = {name: members[name] for name in names[:count]}
    page = Page(encode(fitting), "items", count, len(members), path)
    if count == len(names) or sizes[count] < room:
        return page
    name, value = names[count], bytes(members[names[count]])
    left = room - len(page.text) - (sizes[count] - len(value))
    if steps > 0 and left > 0 and value[:1] in b'[{"':
        beginning = page_of_json(value, 0, left, limit, steps - 1).text
        if len(b"[]") < len(beginning) <= left:
            page = page._replace(text=encode(fitting | {name: Raw(beginning)}))
    return page._replace(too_long=_extended(path, name), names=shown(", ".join(list(members)[:20]), 80))


def _lines(text: str, limit: int) -> list[str]:
    """A line that might not fit on a page counts as several. In JSON, a character can take six bytes."""
    lines, step = [], limit // 24
    for line in _LINE.findall(text):
        is_short = len(line) <= step or len(encode(line)) <= limit // 3
        lines += [line] if is_short else [line[start : start + step] for start in range(0, len(line), step)]
    return lines


def _fitting(sizes: list[int], room: int) -> int:
    for count, size in enumerate(sizes):
        if (room := room - size) < 0:
            return count
    return len(sizes)


def _extended(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}{'.' if path else ''}{key if _PLAIN_NAME.fullmatch(key) else encode(key).decode()}"
