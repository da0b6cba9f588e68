"""One client's connection: a wrapper around uvicorn's protocol that adds JSON refusals, fewer writes and timeouts.

It knows uvicorn only as an asyncio protocol and an ASGI server.
"""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

import zttp
from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from bundlegate.core.memory import Account, MemoryBudget, OverBudgetError
from bundlegate.net.asgi import Receive, Send
from bundlegate.net.batching import BatchingTransport
from bundlegate.net.old_forms import BlankLines, read_absolute_target, unchunked

SWEEPS_PER_TIMEOUT = 10
_PAUSING_BYTES = 64 * 1024
_MAX_HEAD_BYTES = 64 * 1024
_BYTES_OF_A_CONNECTION = 24 * 1024
_SMALL_CONNECTION_BYTES = 48 * 1024

ErrorBody = Callable[[int, str], bytes]
"""The JSON body of a refusal that no application sees, from its status and its sentence."""


def connection_of(scope: Any) -> "Connection":
    return cast(Connection, scope["state"]["connection"])


class Connection(asyncio.Protocol):
    _on_hang_up: Callable[[], None] | None = None
    _hung_up = False
    _requests = 0
    _serving = 0
    _in_head = True
    _head_bytes = _largest_read = _unread_bytes = 0
    _in_body = False
    _receiving = False
    _awaited: object = None
    _sweeps = 0

    def __init__(self, opened: set["Connection"], budget: MemoryBudget, error_body: ErrorBody, **uvicorns: Any) -> None:
        self._opened = opened
        self._account = Account(budget, _SMALL_CONNECTION_BYTES)
        self._error_body = error_body
        self._blank_lines = BlankLines()
        self._http: asyncio.Protocol = ZttpProtocol(**{**uvicorns, "app_state": {"connection": self}})

    def connection_made(self, transport: Any) -> None:
        self._transport = BatchingTransport(transport, self._account, self._refuse_bad_request)
        self._opened.add(self)
        self._http.connection_made(cast(asyncio.Transport, self._transport))
        self._take(_BYTES_OF_A_CONNECTION)

    def data_received(self, data: bytes) -> None:
        if not (data := self._blank_lines.dropped_from(data)):
            return
        self._in_head = not self._serving
        # The parser's buffer grows to the size of a read, and of a head that comes in many.
        self._head_bytes = self._head_bytes + len(data) if not self._in_body else 0
        if (size := max(len(data), min(self._head_bytes, _MAX_HEAD_BYTES))) > self._largest_read:
            grown, self._largest_read = size - self._largest_read, size
            if self._in_body:  # the application refuses a body in its own way
                self._account.add(grown)
            elif not self._take(grown):
                return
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
        self._transport.writable.set()
        self._account.close()
        # The two refer to each other, and only a collection would free uvicorn's buffers.
        http, self._http = self._http, asyncio.Protocol()
        http.connection_lost(None)  # told of an error, it would leave its keep-alive timer running
        self._hang_up()

    def pause_writing(self) -> None:
        self._unread_bytes = self._transport.get_write_buffer_size()
        self._account.add(self._unread_bytes)
        self._transport.writable.clear()
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._account.add(-min(self._unread_bytes, self._account.held))
        self._transport.writable.set()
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
            if body_is_whole and len(message.get("body", b"")) > _PAUSING_BYTES and not self._transport.is_closing():
                self._transport.resume_reading()  # uvicorn has paused until the reply, and no hang-up would be seen
            return message

        self._requests += 1
        self._serving += 1
        self._in_head, self._head_bytes = False, 0
        if scope["raw_path"][:1] != b"/":
            read_absolute_target(scope)
        if scope["http_version"] == "1.0":
            send = unchunked(send, self._transport, self._end)
        try:
            await app(scope, watched_receive, send)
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

    def close_if_idle(self, even_if_small: bool) -> None:
        """A small one goes last, since closing can cross a request that is on its way."""
        is_idle = not (self._serving or self._in_head or self._transport.get_write_buffer_size())
        if is_idle and (even_if_small or self._account.held > _SMALL_CONNECTION_BYTES):
            self._end()
            self._account.close()

    def _take(self, size: int) -> bool:
        try:
            self._account.take(size)
        except OverBudgetError as error:
            if self._serving:
                self._end()
            else:
                self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, f"Not served: {error}. Retry in 1 s.")
            return False
        return True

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
        body = self._error_body(status, problem)
        headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d" % len(body)
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            headers += b"\r\nretry-after: 1"
        self._transport.write(b"HTTP/1.1 %d %b\r\n%b\r\n\r\n%b" % (status, status.phrase.encode(), headers, body))
        self._end()

    def _end(self) -> None:
        """The application learns of it at once, so that it does not try to answer too."""
        self._transport.flush()
        self._transport.close()
        self._http.connection_lost(None)
