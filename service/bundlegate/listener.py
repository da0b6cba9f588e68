"""Serves an ASGI application on a socket, with uvicorn, and stops when told to."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from bundlegate.protocol import versions
from bundlegate.protocol.errors import INVALID_REQUEST, RpcError

# Longer than a router keeps an idle connection to us (OpenShift's: 300 s), so that it closes first.
_KEEP_ALIVE_SECONDS = 330


class ListenError(Exception):
    pass


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "the host is not known"
        raise ListenError(f"cannot listen on host {host}, port {port}: {reason}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Corked:
    """A transport that sends a response's head together with its body: each write costs a pass through TCP."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        elif data.startswith(b"HTTP/1.1 ") and not data.startswith(b"HTTP/1.1 100"):
            self._head = data  # uvicorn always writes again: the body, or the end of the message
        elif data:
            self._transport.write(data)

    def close(self) -> None:
        self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Protocol(ZttpProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Corked(transport))

    def send_400_response(self, msg: str) -> None:
        """uvicorn would answer in plain text, and would try to do so in the middle of another response."""
        cycle = self.cycle
        if not (cycle and cycle.response_started and (cycle.more_body or not cycle.response_complete)):
            problem = "The request is not valid HTTP, or its headers are too large."
            body = RpcError(400, INVALID_REQUEST, problem).response(None, versions.ASSUMED)
            head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
            self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        if cycle:
            cycle.disconnected = True
        self.transport.close()


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """uvicorn would raise the signal again after its shutdown, and the exit code would not be 0."""
        return contextlib.nullcontext()


@contextlib.asynccontextmanager
async def serving(
    app: Callable[..., Any], listener: socket.socket, *, delay_seconds: float = 0, grace_seconds: float = 30
) -> AsyncIterator[None]:
    """On leaving, it serves for `delay_seconds` more, closes the socket, and lets open requests finish."""
    options: dict[str, Any] = {"timeout_lame_duck": delay_seconds, "timeout_graceful_shutdown": grace_seconds}
    config = uvicorn.Config(
        app,
        # httptools drops the body of a request with `Upgrade: h2c`, which Java sends; h11 is four times slower.
        http=_Protocol,
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        **options,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM or SIGINT sets. After it, SIGINT ends the process at once."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    return stop
