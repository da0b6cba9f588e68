"""Finds the body of a tool's result, which is the part that `select` and `resultBytes` apply to.

It is what a model sees in the text. Nothing is dropped but a structuredContent that only repeats that text.
"""

from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from bundlegate.core.jsontext import EXACT, ITEMS, MEMBERS, encode, without_bom


class Body(NamedTuple):
    text: bytes
    is_json: bool
    """JSON has no spaces between its tokens here."""


class Divided(NamedTuple):
    body: Body
    others: list[bytes]
    """The blocks that stay as they are: pictures, files, and other texts such as the gateway's notes."""
    others_bytes: int
    """The size of the texts and the links among them."""
    size: int
    """The size of all the result's texts, or of its structuredContent if that is larger."""


class _Text(NamedTuple):
    text: bytes
    uri: bytes | None
    """The address of the embedded file that has the text."""


class _Resource(msgspec.Struct):
    uri: Any = None
    text: Any = None


class _Block(msgspec.Struct):
    text: Any = None
    resource: _Resource | None = None


_BLOCK = msgspec.json.Decoder(_Block)


def divided(content: list[bytes], structured: bytes | None) -> Divided:
    blocks = list(map(bytes, ITEMS.decode(b"".join((b"[", *content, b"]")))))
    read = {index: each for index, block in enumerate(blocks) if (each := _text_in(block))}
    texts = {index: each.text for index, each in read.items()}
    bodies = {index: _body_of(text) for index, text in texts.items()}
    structure = None if structured is None else _body_of(structured)
    if not (structure and (found := _as_written_in(structure, texts, bodies))):
        found = _of_texts(bodies)
        if structure and found[0].is_json:
            both = {"content": Raw(found[0].text), "structuredContent": Raw(structure.text)}
            found = Body(encode(both), is_json=True), found[1]
        elif structure:
            found = structure, set()
    body, taken = found
    others = [block for index, block in enumerate(blocks) if index not in taken]
    beside = sum(len(text) for index, text in texts.items() if index not in taken)
    links = sum(len(block) for block in others if _is_link(block))
    if uris := [each.uri for index, each in read.items() if index in taken and each.uri]:
        note = b"The text above is from " + b", ".join(uris)
        others, beside = [encode({"type": "text", "text": note.decode()}), *others], beside + len(note)
    return Divided(body, others, beside + links, max(sum(map(len, texts.values())), len(structured or b"")) + links)


def with_texts_in_body(parts: Divided) -> Divided:
    """For a result whose other texts or links are too long to stay beside each page."""
    texts, others = [], []
    for block in parts.others:
        if _is_link(block):
            texts.append(block)
        elif found := _text_in(block):
            texts.append(b"From %b\n%b" % (found.uri, found.text) if found.uri else found.text)
        else:
            others.append(block)
    if parts.body.is_json:
        body = Body(encode({"text": b"\n".join(texts).decode(), "data": Raw(parts.body.text)}), is_json=True)
    else:
        body = Body(b"\n".join((parts.body.text, *texts)), is_json=False)
    return parts._replace(body=body, others=others, others_bytes=0)


def _of_texts(bodies: dict[int, Body]) -> tuple[Body, set[int]]:
    """Gives the body, and the blocks that it is made of. Python's MCP SDK writes a block for each item of a list."""
    values = {index: body.text for index, body in bodies.items() if body.is_json and body.text[:1] in b"[{"}
    if len(values) > 1:
        return Body(b"[%b]" % b",".join(values.values()), is_json=True), set(values)
    first = next(iter(values or bodies), -1)
    return bodies.get(first, Body(b"", is_json=False)), {first}


def _as_written_in(structure: Body, texts: dict[int, bytes], bodies: dict[int, Body]) -> tuple[Body, set[int]] | None:
    """Finds the blocks that say what the structure does. An SDK wraps any value but an object in one member."""
    wrapped = MEMBERS.decode(structure.text) if structure.text[:1] == b"{" else {}
    inner = bytes(*wrapped.values()) if len(wrapped) == 1 else None
    for index in list(texts)[:3]:
        if any(_says(texts[index], bodies[index], value) for value in (structure.text, inner) if value):
            return bodies[index], {index}
    if inner and inner[:1] == b"[" and len(items := ITEMS.decode(inner)) <= len(texts):
        pairs = list(zip(texts, map(bytes, items), strict=False))
        if (items or not texts) and all(_says(texts[index], bodies[index], item) for index, item in pairs):
            return Body(inner, is_json=True), {index for index, _ in pairs}
    return None


def _says(text: bytes, body: Body, value: bytes) -> bool:
    """A null for an optional member counts as none, since it is dropped from a structure that is checked."""
    if body.text == value:
        return True
    try:
        decoded = EXACT.decode(value)
        if type(decoded) is str:
            return decoded.encode() == text
        return body.is_json and bool(_without_nulls(EXACT.decode(body.text)) == _without_nulls(decoded))
    except (msgspec.DecodeError, ArithmeticError, RecursionError):
        return False


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    if type(value) is bool:  # Python takes true for 1
        return (value,)
    return list(map(_without_nulls, value)) if type(value) is list else value


def _is_link(block: bytes) -> bool:
    return b'"resource_link"' in block and bytes(MEMBERS.decode(block)["type"]) == b'"resource_link"'


def _text_in(block: bytes) -> _Text | None:
    try:
        read = _BLOCK.decode(block)
    except msgspec.ValidationError:
        return None
    text, uri = (read.resource.text, read.resource.uri) if read.resource else (read.text, None)
    return _Text(text.encode(), uri.encode() if type(uri) is str else None) if type(text) is str else None


def _body_of(text: bytes) -> Body:
    try:
        return Body(msgspec.json.format(without_bom(text), indent=-1), is_json=True)
    except (msgspec.DecodeError, RecursionError):
        return Body(text, is_json=False)
