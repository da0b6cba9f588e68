"""Reads and writes HTTP on the raw ASGI interface, which costs a fraction of Litestar's request objects."""

import io
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from bundlegate.core.memory import Account

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Headers = Mapping[bytes, bytes]
"""A request's headers by lower-case name. The values of a repeated header are joined with commas."""
HeaderList = list[tuple[bytes, bytes]]
Pieces = list[bytes]
"""A reply's body in parts, so that many replies can share the larger parts without a copy."""
JSON = b"application/json"
EVENT_STREAM = b"text/event-stream"
_MAX_WRITE_BYTES = 256 * 1024
_MAX_JOINED_BYTES = 32 * 1024
_LINE_SEPARATORS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]


class RefusedRequestError(Exception):
    """A request that is not served. The client may read the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class DisconnectedError(Exception):
    pass


def headers_of(pairs: list[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    headers = dict(pairs)
    if len(headers) < len(pairs):
        # Repeated values are joined (RFC 9110), so that a check never sees one value while a proxy acted on another.
        values: dict[bytes, list[bytes]] = {}
        for name, value in pairs:
            values.setdefault(name, []).append(value)
        return {name: b", ".join(parts) for name, parts in values.items()}
    return headers


@lru_cache(maxsize=128)
def accepts(accept: bytes, media_type: bytes) -> bool:
    weights = {}
    for entry in (accept.strip() or b"*/*").lower().replace(b" ", b"").split(b","):
        media_range, *parameters = entry.split(b";")
        weights[media_range] = not any(p.startswith(b"q=") and not p[2:].strip(b"0.") for p in parameters)
    ranges = (media_type, media_type.partition(b"/")[0] + b"/*", b"*/*")
    return next((weights[media_range] for media_range in ranges if media_range in weights), False)


async def read_body(receive: Receive, declared_length: bytes, max_bytes: int, account: Account | None = None) -> bytes:
    """Raises RefusedRequestError, DisconnectedError or OverBudgetError.

    The account is charged only for what has arrived, so a client cannot hold memory by declaring a length.
    """
    declared = int(declared_length) if declared_length.isdigit() else 0
    if account and _MAX_WRITE_BYTES < declared <= max_bytes:
        account.budget.require_room(declared)
    body, size = None, 0
    while size <= max_bytes and declared <= max_bytes:
        message = await receive()
        if message["type"] != "http.request":
            raise DisconnectedError
        piece: bytes = message["body"]
        size += len(piece)
        if account:
            account.take(len(piece))
        is_whole = size <= max_bytes and not message["more_body"]
        if is_whole and body is None:
            return piece
        body = body or io.BytesIO()  # a list of pieces would leave gaps of their size all over the heap
        body.write(piece)
        if is_whole:
            return body.getvalue()
    raise RefusedRequestError(413, f"The request is larger than {max_bytes} bytes (limits.maxRequestBytes).")


def bytes_held_while_writing(body: Pieces) -> int:
    """Returns the most that the socket's buffer holds of a body whose pieces are shared or already counted."""
    return 2 * min(sum(map(len, body)), _MAX_WRITE_BYTES)


async def respond(
    send: Send, status: int, body: bytes | Pieces, headers: Iterable[tuple[bytes, bytes]], media_type: bytes = JSON
) -> None:
    pieces = [body] if isinstance(body, bytes) else body
    if size := sum(map(len, pieces)):
        headers = [(b"content-type", media_type), (b"content-length", b"%d" % size), *headers]
    elif status != 204:
        headers = [(b"content-length", b"0"), *headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if size <= _MAX_JOINED_BYTES:
        await send({"type": "http.response.body", "body": b"".join(pieces)})
    else:
        await write(send, pieces, more=False)


async def begin_stream(send: Send, headers: Iterable[tuple[bytes, bytes]], media_type: bytes = EVENT_STREAM) -> None:
    unbuffered = [(b"content-type", media_type), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
    await send({"type": "http.response.start", "status": 200, "headers": [*unbuffered, *headers]})


async def write(send: Send, pieces: Pieces, *, more: bool = True) -> None:
    """Joins small pieces, and sends large ones as they are.

    A very large piece is sent in slices, so that a client that reads slowly holds only one slice in a buffer.
    """
    small: Pieces = []
    size = 0
    for piece in pieces:
        is_large = len(piece) > _MAX_JOINED_BYTES
        if small and (is_large or size > _MAX_WRITE_BYTES - _MAX_JOINED_BYTES):
            await send({"type": "http.response.body", "body": b"".join(small), "more_body": True})
            small, size = [], 0
        if is_large:
            for start in range(0, len(piece), _MAX_WRITE_BYTES):
                part = piece[start : start + _MAX_WRITE_BYTES]
                await send({"type": "http.response.body", "body": part, "more_body": True})
        else:
            small.append(piece)
            size += len(piece)
    await send({"type": "http.response.body", "body": b"".join(small), "more_body": more})


def event(*data: bytes, name: bytes = b"message") -> Pieces:
    """Makes a server-sent event of JSON that is on one line.

    JSON may hold U+0085, U+2028 and U+2029 as they are, but some clients end a line there, so they are escaped.
    """
    for character, escape in () if all(map(bytes.isascii, data)) else _LINE_SEPARATORS:
        data = tuple(piece.replace(character, escape) for piece in data)
    return [b"event: %b\ndata: " % name, *data, b"\n\n"]
