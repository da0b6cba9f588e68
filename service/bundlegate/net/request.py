"""One HTTP request as an ASGI application sees it: its scope, its body, and the writing of its reply."""

import asyncio
import time
from collections.abc import Iterable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import unquote

from bundlegate.net.request_parsers import Head

_ASGI = {"version": "3.0", "spec_version": "2.3"}
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Client(Protocol):
    """What a request needs of its connection."""

    writable: asyncio.Event | None
    has_hung_up: bool

    def write(self, data: bytes) -> None: ...
    def resume_reading(self) -> None: ...
    def end_reply(self) -> None: ...
    def close(self) -> None: ...


class Request:
    has_whole_body = False
    """Whether the end of the body has arrived from the client."""
    is_reading_body = False
    """Whether the application has asked for the body and has not yet got its end."""
    has_begun_reply = False
    is_over = False
    """Whether the reply is complete or the connection is closed."""
    _has_given_body = False
    _waiter: asyncio.Event | None = None
    _unsent_bytes: int | None = None
    _is_chunked = False

    def __init__(self, client: Client, head: Head, addresses: tuple[Any, Any]) -> None:
        method, target, version, headers, closes, self.expects_continue = head
        path, _, query = target.partition(b"?")
        if path[:1] != b"/" and path.lower().startswith((b"http://", b"https://")):
            # A client may send a whole URL, as it does to a proxy. Its host then counts (RFC 9112, section 3.2.2).
            host, _, rest = path.partition(b"://")[2].partition(b"/")
            path, headers = b"/" + rest, [(b"host", host), *(pair for pair in headers if pair[0] != b"host")]
        self._client = client
        self._is_http_1_0 = version == b"1.0"
        self._omits_body = method == b"HEAD"
        self.is_last = closes or self._is_http_1_0
        """Whether the connection is closed after the reply."""
        self.body: list[bytes] = []
        """The pieces of the body that the application has not yet received."""
        self.scope = {
            "type": "http",
            "asgi": _ASGI,
            "http_version": "1.0" if self._is_http_1_0 else "1.1",
            "server": addresses[0],
            "client": addresses[1],
            "scheme": "http",
            "method": method.decode(),
            "root_path": "",
            "path": unquote(path.decode()),
            "raw_path": path,
            "query_string": query,
            "headers": headers,
            "state": {"connection": client},
        }

    def wake(self) -> None:
        """Tells a `receive` that waits that more of the body has arrived, or that no more will."""
        if self._waiter:
            self._waiter.set()
            self._waiter = None

    async def receive(self) -> dict[str, Any]:
        while not self.is_over:
            if self.body or (self.has_whole_body and not self._has_given_body):
                body, self.body = b"".join(self.body), []
                self._has_given_body, self.is_reading_body = self.has_whole_body, not self.has_whole_body
                self._client.resume_reading()
                return {"type": "http.request", "body": body, "more_body": self.is_reading_body}
            if self._client.has_hung_up:
                self._client.close()
                break
            self.is_reading_body = not self.has_whole_body
            if self.expects_continue and self.is_reading_body and not self.has_begun_reply:
                self.expects_continue = False
                self._client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._waiter = self._waiter or asyncio.Event()
            await self._waiter.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Any) -> None:
        client = self._client
        if client.writable:
            await client.writable.wait()
        if self.is_over:
            return
        if not self.has_begun_reply:
            client.write(self._head_of_reply(message["status"], message.get("headers", ())))
            self.has_begun_reply = True
            return
        body, is_end = message.get("body", b""), not message.get("more_body")
        if self._omits_body:
            pass
        elif self._is_chunked:
            chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            client.write(chunk + b"0\r\n\r\n" if is_end else chunk)
        else:
            if self._unsent_bytes is not None:
                self._unsent_bytes -= len(body)
                if self._unsent_bytes < 0 or (is_end and self._unsent_bytes):
                    raise RuntimeError("The reply's body does not have the length that Content-Length declares.")
            client.write(body)
        if is_end:
            client.end_reply()

    def _head_of_reply(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
        """Also chooses how the client learns where the body ends."""
        lines = []
        # A client that was never told to continue may or may not send its body, so what follows cannot be read.
        self.is_last |= self.expects_continue and not self.has_whole_body
        for name, value in headers:
            if (name := name.lower()) == b"content-length":
                self._unsent_bytes = int(value)
            if name == b"connection":
                self.is_last |= b"close" in value.lower()
            elif name != b"transfer-encoding":
                lines.append(b"%b: %b" % (name, value))
        if status in (204, 304):
            self._omits_body = True
        elif self._unsent_bytes is None and not self._omits_body and not self._is_http_1_0:
            # HTTP/1.0, which nginx speaks to its upstreams by default, has no chunks. Closing ends the body there.
            self._is_chunked = True
            lines.append(b"transfer-encoding: chunked")
        if self.is_last:
            lines.append(b"connection: close")
        return head_of_reply(status, lines)


def head_of_reply(status: int, lines: list[bytes]) -> bytes:
    head = b"\r\n".join([_first_lines(status, int(time.time())), *lines, b"\r\n"])
    if len(head) - len(head.translate(None, b"\r\n\0")) != 2 * (len(lines) + 3):
        raise ValueError("A header of the reply holds a line break or a null byte.")
    return head


@lru_cache(maxsize=16)
def _first_lines(status: int, second: int) -> bytes:
    return b"HTTP/1.1 %d %b\r\ndate: %b" % (status, _PHRASES.get(status, b""), formatdate(second, usegmt=True).encode())
