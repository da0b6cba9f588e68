"""Reads as much of a message as is needed to route it, and makes the headers that HTTP would carry for it.

Nothing is judged here. Whatever is wrong with a message, the endpoint says so.
"""

import re
from typing import Any, TypedDict

import msgspec
from msgspec import Raw, Struct

from bundlegate.core import jsontext
from bundlegate.core.members import members_reader
from bundlegate.core.possessive import any_number_of
from bundlegate.gateway.stdio.pipes import KEPT_BYTES
from bundlegate.net.asgi import HeaderList
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.headers import NAMED_BY, mirrored

_NOTHING = Raw()
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_SCALAR_MEMBER = rf"\s*+{_STRING}\s*+:\s*+(?:{_STRING}|[\w.+-]++)\s*+"
_FIRST_MEMBERS = re.compile(rf"\s*+\{{({any_number_of(_SCALAR_MEMBER + ',')})(?:\s*+({_STRING}))?".encode())
_LAST_MEMBERS = re.compile(rf"(,{_SCALAR_MEMBER}{any_number_of(',' + _SCALAR_MEMBER)})\}}\s*+\Z".encode())

_Params = TypedDict("_Params", dict.fromkeys(["_meta", "requestId", *NAMED_BY.values()], Raw), total=False)  # type: ignore[misc]


class _Members(Struct, gc=False):
    id: Raw = _NOTHING
    method: Raw = _NOTHING
    params: _Params | None = None
    result: Raw = _NOTHING
    error: Raw = _NOTHING


_decode_members = msgspec.json.Decoder(_Members).decode
_decode_scalar = msgspec.json.Decoder(str | int | float).decode
_version_in = members_reader((meta_keys.VERSION,))


class Envelope(Struct, gc=False):
    """A part that is absent, or that cannot be read, is None."""

    id: str | int | float | None = None
    method: str | None = None
    version: str | None = None
    """The protocol version that the message itself names."""
    name: str | None = None
    """What the request is about, such as a tool."""
    cancelled_id: str | int | float | None = None
    is_answer: bool = False
    """Whether it is the client's answer to a question."""
    is_notification: bool = False

    @property
    def is_stateless(self) -> bool:
        return self.version is not None and self.version not in versions.WITH_HANDSHAKE

    def mirroring_headers(self) -> HeaderList:
        values = ((b"mcp-protocol-version", self.version), (b"mcp-method", self.method), (b"mcp-name", self.name))
        return [(name, mirrored(value).encode()) for name, value in values if value is not None]


def envelope_of(text: bytes) -> Envelope:
    try:
        envelope = _envelope(members := _decode_members(jsontext.without_bom(text)))
    except _UNREADABLE:
        return envelope_of_ends(text[:KEPT_BYTES], text[-KEPT_BYTES:])
    envelope.is_notification = envelope.method is not None and not members.id
    return envelope


def envelope_of_ends(start: bytes, end: bytes) -> Envelope:
    """For a message that is too long or too broken to be read, whose sender still waits for an error with its id.

    Python's SDK writes the id before the params and TypeScript's after them, so both ends are searched.
    """
    if not (first := _FIRST_MEMBERS.match(jsontext.without_bom(start))):
        return Envelope()
    last = _LAST_MEMBERS.search(end)
    outline = b"{%b%b:null%b}" % (first[1], first[2] or b'""', last[1] if last else b"")
    try:
        return _envelope(_decode_members(outline))
    except _UNREADABLE:
        return Envelope()


def _envelope(members: _Members) -> Envelope:
    params: Any = members.params or {}
    method = _text(members.method)
    return Envelope(
        id=_scalar(members.id),
        method=method,
        version=_text(_version_in(params["_meta"]).get(meta_keys.VERSION)) if "_meta" in params else None,
        name=_text(params.get(NAMED_BY.get(method or ""))),
        cancelled_id=_scalar(params.get("requestId")) if method == "notifications/cancelled" else None,
        is_answer=not members.method and bool(members.result or members.error),
    )


def _scalar(member: Raw | None) -> str | int | float | None:
    try:
        return _decode_scalar(member) if member else None
    except _UNREADABLE:
        return None


def _text(member: Raw | None) -> str | None:
    return value if isinstance(value := _scalar(member), str) else None
