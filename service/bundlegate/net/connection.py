"""One client's connection: uvicorn's HTTP protocol, with JSON-RPC refusals, fewer writes and a timeout."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from bundlegate.jsontext import encode

SWEEPS_PER_TIMEOUT = 10
_MAX_HELD_BYTES = 64 * 1024


class _Corked:
    """A transport that writes once for each turn of the loop.

    A response's head and body then make one pass through TCP, and the writes of all connections follow each other,
    which costs less than alternating between the interpreter and the kernel.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not data:
            return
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
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(ZttpProtocol):
    _awaited: object = None
    _sweeps = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Corked(transport, self.loop))

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that closes only its own side still gets the whole of a reply that has begun. A stream ends."""
        cycle = self.cycle
        if cycle and cycle.response_started and not cycle.response_complete and not cycle.chunked_encoding:
            cycle.keep_alive = False
            return True
        self.transport.close()
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # After a reset uvicorn leaves this timer running, and it holds the connection's buffers until it fires.
        self._unset_keepalive_if_required()

    def send_400_response(self, msg: str) -> None:
        """uvicorn would answer in plain text, and would try to do so in the middle of another response."""
        self._refuse(HTTPStatus.BAD_REQUEST, "The request is not valid HTTP, or its headers are too large.")

    def sweep(self) -> None:
        """Ends the connection if it has waited for the same thing from its client through a whole timeout."""
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        in_body = bool(cycle and cycle.more_body)
        in_head = (not cycle or cycle.response_complete) and not self.timeout_keep_alive_task
        awaited = (cycle, in_body, unsent) if in_head or in_body or unsent else None
        self._sweeps = self._sweeps + 1 if awaited and awaited == self._awaited else 0
        self._awaited = awaited
        if self._sweeps < SWEEPS_PER_TIMEOUT:
            return
        if in_body and not unsent and not self.transport.is_closing():
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "The request did not arrive in time (clientTimeoutMillis).")
        else:
            self.transport.abort()

    def _refuse(self, status: HTTPStatus, problem: str) -> None:
        cycle = self.cycle
        if not (cycle and cycle.response_started and (cycle.more_body or not cycle.response_complete)):
            body = encode({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": problem}})
            headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d" % len(body)
            self.transport.write(b"HTTP/1.1 %d %b\r\n%b\r\n\r\n%b" % (status, status.phrase.encode(), headers, body))
        if cycle:
            cycle.disconnected = True
        self.transport.close()
