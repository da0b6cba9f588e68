"""One client's connection. It runs an ASGI application on each request in turn, and bounds the time and the memory
that the client can hold."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bundlegate.core.memory import Account, MemoryBudget, OverBudgetError
from bundlegate.net.request import Request, head_of_reply
from bundlegate.net.request_parsers import MAX_HEAD_BYTES, PARSE_ERRORS, RequestParser

SWEEPS_PER_TIMEOUT = 10
# This is longer than a router keeps an idle connection to us (OpenShift's keeps it for 300 s), so that the router
# closes first and never sends a request on a connection that we are closing.
_KEEP_ALIVE_SECONDS = 330
_BYTES_OF_A_CONNECTION = 24 * 1024
_SMALL_CONNECTION_BYTES = 48 * 1024
_MAX_UNREAD_BODY_BYTES = 64 * 1024
_MAX_PIPELINED_BYTES = 4 * 1024 * 1024
_MAX_JOINED_BYTES = 16 * 1024
_MAX_UNFLUSHED_BYTES = 256 * 1024

ErrorBody = Callable[[int, str], bytes]
"""Makes the JSON body of a refusal that no application sees, from its status and its message."""


@dataclass(slots=True)
class Server:
    """What the connections of one listening socket share."""

    app: Callable[..., Any]
    new_parser: Callable[[], RequestParser]
    budget: MemoryBudget
    error_body: ErrorBody
    connections: set["Connection"] = field(default_factory=set)
    tasks: dict[Request, asyncio.Task[None]] = field(default_factory=dict)
    is_stopping: bool = False


def connection_of(scope: Any) -> "Connection":
    connection: Connection = scope["state"]["connection"]
    return connection


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.has_hung_up = False
        self.writable: asyncio.Event | None = None
        """Exists while the client is behind with reading, and is set when it has caught up."""
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._account = Account(server.budget, _SMALL_CONNECTION_BYTES)
        self._parser = server.new_parser()
        self._request: Request | None = None
        """The current request. It stays until its reply is complete and its whole body has arrived."""
        self._request_count = 0
        self._on_hang_up: Callable[[], None] | None = None
        self._is_closed = self._is_reading_paused = False
        self._pipelined = bytearray()
        """What has arrived behind a request whose reply is not yet complete."""
        self._unflushed: list[bytes] = []
        self._head_bytes = self._parser_bytes = self._unflushed_bytes = self._unsent_bytes = 0
        self._awaited: object = None
        self._sweeps = 0

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        own, peer = transport.get_extra_info("sockname"), transport.get_extra_info("peername")
        self._addresses = own and own[:2], peer and peer[:2]
        self._server.connections.add(self)
        self._take_memory(_BYTES_OF_A_CONNECTION)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._stop_serving()
        self._account.close()
        self._hang_up()

    # Reading

    def data_received(self, data: bytes) -> None:
        request, size = self._request, len(data)
        if request is None:
            self._head_bytes += size
            size = max(size, min(self._head_bytes, MAX_HEAD_BYTES))
        if size > self._parser_bytes:  # the parser's buffer keeps the size of the largest read or head
            growth, self._parser_bytes = size - self._parser_bytes, size
            if request and not request.has_whole_body:  # the application refuses a body in its own words
                self._account.add(growth)
            elif not self._take_memory(growth):
                return
        if request is None or not request.has_whole_body:
            self._parse(data)
        elif len(self._pipelined) > _MAX_PIPELINED_BYTES:
            self.close()
        elif self._take_memory(len(data)):
            # Reading goes on during a reply, because a hang-up would otherwise not be seen.
            self._pipelined += data

    def eof_received(self) -> bool:
        """A client that closes only its own side still gets the replies to its whole requests."""
        self._hang_up()
        if self._request and not self._request.is_over:
            self._request.wake()
        else:
            self.close()
        return True

    def resume_reading(self) -> None:
        if self._is_reading_paused and not self._is_closed:
            self._is_reading_paused = False
            self._transport.resume_reading()

    def when_hung_up(self, notify: Callable[[], None]) -> None:
        """Calls `notify` if the client closes the connection, or its own side of it, during the current request."""
        if self.has_hung_up:
            notify()
        else:
            self._on_hang_up = notify

    def _hang_up(self) -> None:
        notify, self._on_hang_up, self.has_hung_up = self._on_hang_up, None, True
        if notify:
            notify()

    def _parse(self, data: bytes) -> None:
        """Reads on until a whole request waits for its reply, or until all that has arrived is read."""
        try:
            while not self._is_closed:
                if data:
                    self._parser.receive_data(data)
                request = self._request or self._begin_request()
                if request and self._read_body(request):
                    if not request.is_over:
                        return
                    self._request, data = None, b""
                elif self._pipelined:
                    data = bytes(self._pipelined[: self._parser_bytes])
                    del self._pipelined[: len(data)]
                    self._account.add(-len(data))
                else:
                    if self.has_hung_up:
                        self.eof_received()
                    return
        except PARSE_ERRORS:
            self._refuse(400, "The request is not valid HTTP, or its headers are too large.")

    def _begin_request(self) -> Request | None:
        if (head := self._parser.read_head()) is None:
            return None
        request = self._request = Request(self, head, self._addresses)
        request.is_last |= self._server.is_stopping
        self._request_count += 1
        self._head_bytes = 0
        # A pipelined request begins in the task of the one before it, and must not inherit that task's context.
        self._server.tasks[request] = self._loop.create_task(self._serve(request), context=self._context.copy())
        return request

    def _read_body(self, request: Request) -> bool:
        """Returns whether the body is whole. The rest of a body that has been answered already is thrown away."""
        request.has_whole_body = self._parser.read_body([] if request.is_over else request.body)
        if len(request.body) > 1:  # tiny chunks would take many times their size
            request.body = [b"".join(request.body)]
        if not request.has_whole_body and request.body:
            request.expects_continue = False
            if not self._is_reading_paused and len(request.body[0]) > _MAX_UNREAD_BODY_BYTES:
                self._is_reading_paused = True
                self._transport.pause_reading()
        request.wake()
        return request.has_whole_body

    async def _serve(self, request: Request) -> None:
        try:
            await self._server.app(request.scope, request.receive, request.send)
        except Exception:
            logging.getLogger(__name__).exception("The application raised an exception.")
        finally:
            del self._server.tasks[request]
            if not request.is_over:
                self._refuse(500, "The request failed.")

    # Writing

    def write(self, data: bytes) -> None:
        """Holds the bytes until the next turn of the loop, so that a reply's head and body take one system call."""
        if not self._unflushed:
            self._loop.call_soon(self._flush)
        self._unflushed.append(data)
        self._unflushed_bytes += len(data)
        if self._unflushed_bytes >= _MAX_UNFLUSHED_BYTES:  # the transport must be able to hold the application back
            self._flush()

    def _flush(self) -> None:
        pieces, size = self._unflushed, self._unflushed_bytes
        self._unflushed, self._unflushed_bytes = [], 0
        if not size or self._transport.is_closing():
            return
        if size <= _MAX_JOINED_BYTES:
            self._transport.write(b"".join(pieces))
        else:
            self._transport.writelines(filter(None, pieces))

    def pause_writing(self) -> None:
        self._unsent_bytes = self._transport.get_write_buffer_size()
        self._account.add(self._unsent_bytes)
        self.writable = asyncio.Event()

    def resume_writing(self) -> None:
        self._account.add(-min(self._unsent_bytes, self._account.held))
        self._release_writers()

    def _release_writers(self) -> None:
        if self.writable:
            self.writable.set()
            self.writable = None

    def end_reply(self) -> None:
        request = self._request
        assert request
        request.is_over, self._on_hang_up = True, None
        request.body.clear()
        request.wake()
        if request.is_last:
            self.close()
            return
        if request.has_whole_body:
            self._request = None
        self.resume_reading()
        self._parse(b"")

    # Closing

    def close(self) -> None:
        """Closes once the client has read what was written. The application learns of it at once."""
        self._flush()
        self._transport.close()
        self._stop_serving()

    def _stop_serving(self) -> None:
        request, self._request, self._is_closed = self._request, None, True
        self._pipelined.clear()
        self._release_writers()
        if request:
            request.is_over = True
            request.wake()

    def abort(self) -> None:
        self._transport.abort()

    def close_after_reply(self) -> None:
        """Closes the connection when the current reply is complete, or at once if there is none."""
        if self._request and not self._request.is_over:
            self._request.is_last = True
        else:
            self.close()

    def announce_closing(self) -> None:
        """Makes the current reply the last one, if its head can still say so."""
        if self._request and not self._request.has_begun_reply:
            self._request.is_last = True

    def close_if_idle(self, even_if_small: bool) -> None:
        """Frees the buffers. Small connections are spared at first, since a request may be on its way to one."""
        is_idle = self._is_between_requests() and not self._transport.get_write_buffer_size()
        if is_idle and (even_if_small or self._account.held > _SMALL_CONNECTION_BYTES):
            self.close()
            self._account.close()

    def _is_between_requests(self) -> bool:
        return self._request_count > 0 and not (self._request or self._head_bytes or self._unflushed)

    def sweep(self, interval_seconds: float) -> None:
        """Ends the connection if it has waited too long for the same thing from its client."""
        request, unsent = self._request, self._transport.get_write_buffer_size()
        is_idle = self._is_between_requests() and not unsent
        awaits_body = request is not None and not request.has_whole_body and request.is_reading_body
        if request and not (request.is_over or awaits_body or unsent):
            self._awaited = None  # it is the application's turn
            return
        awaited = self._request_count, is_idle, awaits_body, unsent
        self._sweeps = self._sweeps + 1 if awaited == self._awaited else 0
        self._awaited = awaited
        if is_idle:
            if self._sweeps * interval_seconds >= _KEEP_ALIVE_SECONDS:
                self.close()
        elif self._sweeps >= SWEEPS_PER_TIMEOUT:
            if awaits_body and not unsent:
                self._refuse(408, "The request did not arrive in time (clientTimeoutMillis).")
            else:
                self.abort()

    def _take_memory(self, size: int) -> bool:
        try:
            self._account.take(size)
        except OverBudgetError as error:
            if self._request:
                self.close()
            else:
                self._refuse(503, f"Not served: {error}. Retry in 1 s.")
            return False
        return True

    def _refuse(self, status: int, message: str) -> None:
        """Closes the connection, after an error reply unless another reply has begun."""
        if not (self._request and self._request.has_begun_reply):
            body = self._server.error_body(status, message)
            lines = [b"content-type: application/json", b"connection: close", b"content-length: %d" % len(body)]
            self.write(head_of_reply(status, [*lines, b"retry-after: 1"] if status == 503 else lines) + body)
        self.close()
