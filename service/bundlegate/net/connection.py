"""One client's connection: a wrapper around uvicorn's protocol that adds JSON refusals, fewer writes and timeouts.

It knows uvicorn only as an asyncio protocol and an ASGI server.
"""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

import zttp
from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from bundlegate.net.asgi import Receive, Send

SWEEPS_PER_TIMEOUT = 10
_MAX_HELD_BYTES = 64 * 1024

ErrorBody = Callable[[str], bytes]
"""The JSON body of a refusal that no application sees, from its sentence."""


def connection_of(scope: Any) -> "Connection":
    return cast(Connection, scope["state"]["connection"])


class _Batching:
    """A transport that writes once for each turn of the loop.

    A response's head and body then make one pass through TCP, and the writes of all connections follow each other,
    which costs less than alternating between the interpreter and the kernel.
    """

    def __init__(self, transport: asyncio.Transport, on_bad_request: Callable[[], None]) -> None:
        self.is_closing = transport.is_closing
        self._transport = transport
        self._on_bad_request = on_bad_request
        self._loop = asyncio.get_running_loop()
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if len(data) > _MAX_HELD_BYTES:  # flow control must see it before the next piece is written
            self.flush()
        elif len(self._held) == 1:
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)

    def close(self) -> None:
        # uvicorn writes its own 400 in one piece and closes. An application's response ends with a further write.
        if self._held and self._held[-1].startswith(b"HTTP/1.1 400 "):
            self._held.pop()
            self._on_bad_request()
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(asyncio.Protocol):
    _on_hang_up: Callable[[], None] | None = None
    _hung_up = False
    _requests = 0
    _serving = 0
    _in_head = True
    _in_body = False
    _receiving = False
    _awaited: object = None
    _sweeps = 0

    def __init__(self, opened: set["Connection"], error_body: ErrorBody, **uvicorns: Any) -> None:
        self._opened = opened
        self._error_body = error_body
        self._writable = asyncio.Event()
        self._writable.set()
        self._http: asyncio.Protocol = ZttpProtocol(**{**uvicorns, "app_state": {"connection": self}})

    def connection_made(self, transport: Any) -> None:
        self._transport = _Batching(transport, self._refuse_bad_request)
        self._opened.add(self)
        self._http.connection_made(cast(asyncio.Transport, self._transport))

    def data_received(self, data: bytes) -> None:
        self._in_head = not self._serving
        try:
            self._http.data_received(data)
        except zttp.LocalProtocolError:  # uvicorn tried to send a 400 in the middle of another response
            self._end()

    def eof_received(self) -> bool:
        """A client that closes only its own side still gets the replies to its whole requests."""
        self._hang_up()
        self._close_once_idle()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._opened.discard(self)
        self._writable.set()
        # The two refer to each other, and only a collection would free uvicorn's buffers.
        http, self._http = self._http, asyncio.Protocol()
        http.connection_lost(None)  # told of an error, it would leave its keep-alive timer running
        self._hang_up()

    def pause_writing(self) -> None:
        self._writable.clear()
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._writable.set()
        self._http.resume_writing()

    async def serve(self, app: Callable[..., Any], scope: Any, receive: Receive, send: Send) -> None:
        """Runs the application on one request, and notes what is awaited from the client meanwhile."""
        body_is_whole = False

        async def watched_receive() -> Any:
            nonlocal body_is_whole
            self._in_body, self._receiving = not body_is_whole, True
            if self._hung_up:
                self._close_once_idle()
            try:
                message = await receive()
            finally:
                self._receiving = False
            self._in_body = message.get("more_body", False)
            body_is_whole = not self._in_body
            if body_is_whole and len(message.get("body", b"")) > _MAX_HELD_BYTES and not self._transport.is_closing():
                self._transport.resume_reading()  # uvicorn has paused until the reply, and no hang-up would be seen
            return message

        self._requests += 1
        self._serving += 1
        self._in_head = False
        try:
            await app(scope, watched_receive, self._unchunked(send) if scope["http_version"] == "1.0" else send)
        finally:
            self._serving -= 1
            if not self._serving:
                self._in_body, self._on_hang_up = False, None
            if self._hung_up:
                self._close_once_idle()

    def when_hung_up(self, notify: Callable[[], None]) -> None:
        """For the request that is being served: tells when its client closes the connection, or only its own side."""
        self._on_hang_up = notify
        if self._hung_up:
            notify()

    def sweep(self) -> None:
        """Ends the connection if it has waited for the same thing from its client through a whole timeout."""
        unsent = self._transport.get_write_buffer_size()
        awaited = (self._requests, self._in_body, unsent) if self._in_head or self._in_body or unsent else None
        self._sweeps = self._sweeps + 1 if awaited and awaited == self._awaited else 0
        self._awaited = awaited
        if self._sweeps < SWEEPS_PER_TIMEOUT:
            return
        if self._in_body and not unsent and not self._transport.is_closing():
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "The request did not arrive in time (clientTimeoutMillis).")
        else:
            self._transport.abort()

    def _unchunked(self, send: Send) -> Send:
        """HTTP/1.0 ends a stream by closing. uvicorn would send it in chunks, which that version does not have."""
        is_stream = False

        async def send_in_http_1_0(message: Any) -> None:
            nonlocal is_stream
            if message.get("status") == HTTPStatus.OK and b"content-length" not in dict(message["headers"]):
                is_stream = True
                lines = b"".join(b"%b: %b\r\n" % pair for pair in message["headers"])
                self._transport.write(b"HTTP/1.1 200 OK\r\n%bconnection: close\r\n\r\n" % lines)
            elif is_stream:
                await self._writable.wait()
                self._transport.write(message.get("body", b""))
                if not message.get("more_body"):
                    self._end()
            else:
                await send(message)

        return send_in_http_1_0

    def _hang_up(self) -> None:
        if not self._hung_up:
            self._hung_up = True
            if self._on_hang_up:
                self._on_hang_up()

    def _close_once_idle(self) -> None:
        """After this turn of the loop, in which what has already arrived reaches its application."""

        def close() -> None:
            if self._receiving or not self._serving:
                self._transport.close()

        asyncio.get_running_loop().call_soon(close)

    def _refuse_bad_request(self) -> None:
        self._refuse(HTTPStatus.BAD_REQUEST, "The request is not valid HTTP, or its headers are too large.")

    def _refuse(self, status: HTTPStatus, problem: str) -> None:
        body = self._error_body(problem)
        headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d" % len(body)
        self._transport.write(b"HTTP/1.1 %d %b\r\n%b\r\n\r\n%b" % (status, status.phrase.encode(), headers, body))
        self._end()

    def _end(self) -> None:
        """The application learns of it at once, so that it does not try to answer too."""
        self._transport.flush()
        self._transport.close()
        self._http.connection_lost(None)
