"""What RFC 9112 asks of a server and uvicorn does not do."""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from bundlegate.net.asgi import Send
from bundlegate.net.batching import BatchingTransport

_BLANKS = re.compile(rb"[\r\n]+")
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*([0-9]{1,18})[ \t]*\r\n")


class BlankLines:
    """Drops the empty lines that some clients send between requests (section 2.2).

    It follows only plain framing. After a chunked body, or a head that came in pieces, it leaves all as it is.
    """

    __slots__ = ("_body_left",)

    def __init__(self) -> None:
        self._body_left: int | None = 0

    def dropped_from(self, data: bytes) -> bytes:
        if self._body_left is None:
            return data
        kept, start, at = [], 0, self._body_left
        while at < len(data):
            if data[at] in b"\r\n":
                kept.append(data[start:at])
                start = at = _BLANKS.match(data, at).end()  # type: ignore[union-attr]
                continue
            end = data.find(b"\r\n\r\n", at) + 4
            head = data[at:end].lower()
            if end < 4 or b"\ntransfer-encoding" in head or head.count(b"\n") != head.count(b"\r\n"):
                self._body_left = None
                break
            at = end + (int(length[1]) if (length := _CONTENT_LENGTH.search(head)) else 0)
        else:
            self._body_left = at - len(data)
        return b"".join([*kept, data[start:]]) if kept else data


def read_absolute_target(scope: Any) -> None:
    """A client may send a whole URL, as it does to a proxy. Its host then counts, and not the Host header."""
    scheme, _, rest = scope["raw_path"].partition(b"://")
    if scheme.lower() in (b"http", b"https"):
        host, _, path = rest.partition(b"/")
        scope["raw_path"] = b"/" + path
        scope["path"] = unquote(scope["raw_path"].decode())
        scope["headers"] = [(b"host", host), *(pair for pair in scope["headers"] if pair[0] != b"host")]


def unchunked(send: Send, transport: BatchingTransport, end: Callable[[], None]) -> Send:
    """HTTP/1.0 ends a stream by closing. uvicorn would send it in chunks, which that version does not have."""
    is_stream = False

    async def send_in_http_1_0(message: Any) -> None:
        nonlocal is_stream
        if message.get("status") == HTTPStatus.OK and b"content-length" not in dict(message["headers"]):
            is_stream = True
            lines = b"".join(b"%b: %b\r\n" % pair for pair in message["headers"])
            transport.write(b"HTTP/1.1 200 OK\r\n%bconnection: close\r\n\r\n" % lines)
        elif is_stream:
            await transport.writable.wait()
            transport.write(message.get("body", b""))
            if not message.get("more_body"):
                end()
        else:
            await send(message)

    return send_in_http_1_0
