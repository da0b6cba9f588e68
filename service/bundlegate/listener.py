"""Serves an ASGI application on a socket, and stops when told to."""

import asyncio
import contextlib
import math
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from bundlegate.core.jsontext import encode
from bundlegate.core.memory import MemoryBudget
from bundlegate.net.connection import SWEEPS_PER_TIMEOUT, Connection, ErrorBody, Server
from bundlegate.net.request_parsers import PARSERS

LAST_REQUEST_SECONDS = 0.25
_RECLAIM_SECONDS = 0.1
_POLL_SECONDS = 0.02
_BACKLOG = 2048


class ListenError(Exception):
    pass


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "the host is not known"
        raise ListenError(f"cannot listen on host {host}, port {port}: {reason}") from None
    # Connections inherit this option. Without it, an event can wait 40 ms for the ACK of the event before it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _plain_error(_status: int, message: str) -> bytes:
    return encode({"error": message})


@contextlib.asynccontextmanager
async def serving(
    app: Callable[..., Any],
    listener: socket.socket,
    *,
    delay_seconds: float = 0,
    grace_seconds: Callable[[], float] = lambda: 30,
    client_timeout_seconds: float = 60,
    error_body: ErrorBody = _plain_error,
    budget: MemoryBudget | None = None,
    http_parser: str = "zttp",
) -> AsyncIterator[None]:
    """Serves `app` for as long as the block runs.

    On leaving the block, it serves for `delay_seconds` more, closes the socket, and gives the open requests
    `grace_seconds` to finish.
    """
    server = Server(app, PARSERS[http_parser], budget or MemoryBudget(sys.maxsize), error_body)
    server.budget.reclaim = _closer_of_idle(server.connections)
    loop = asyncio.get_running_loop()
    acceptor = await loop.create_server(lambda: Connection(server), sock=listener, backlog=_BACKLOG)
    sweeping = asyncio.create_task(_keep_sweeping(server.connections, client_timeout_seconds))
    try:
        yield
    finally:
        grace = math.ceil(grace_seconds())
        try:
            server.is_stopping = True
            for connection in server.connections:
                connection.announce_closing()
            await asyncio.sleep(delay_seconds)
            acceptor.close()
            # A stalled client would use up the whole grace, which is meant for calls in flight.
            sweeping.cancel()
            sweeping = asyncio.create_task(_keep_sweeping(server.connections, min(client_timeout_seconds, grace / 10)))
            if not delay_seconds:  # closing a busy connection between two requests would lose the one on its way
                await _wait_until_unused(server, LAST_REQUEST_SECONDS)
            for connection in list(server.connections):
                connection.close_after_reply()
            await _wait_until_unused(server, grace)
        finally:
            acceptor.close()
            sweeping.cancel()
            for task in server.tasks.values():
                task.cancel()
            for connection in list(server.connections):
                connection.abort()


async def _wait_until_unused(server: Server, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        await asyncio.sleep(_POLL_SECONDS)  # first, so that a connection that was just accepted is counted
        if not (server.connections or server.tasks) or time.monotonic() >= deadline:
            return


def _closer_of_idle(connections: set[Connection]) -> Callable[[bool], None]:
    """Returns what frees memory when the budget is used up. It seldom searches, because refusals come in floods."""
    next_times = {False: 0.0, True: 0.0}

    def close_idle(small_ones_too: bool) -> None:
        if time.monotonic() >= next_times[small_ones_too]:
            next_times[small_ones_too] = time.monotonic() + _RECLAIM_SECONDS
            for connection in list(connections):
                connection.close_if_idle(small_ones_too)

    return close_idle


async def _keep_sweeping(connections: set[Connection], timeout_seconds: float) -> None:
    """Ends the connections of slow and idle clients. One sweep over all costs less than a timer for each request."""
    interval_seconds = timeout_seconds / SWEEPS_PER_TIMEOUT
    while True:
        await asyncio.sleep(interval_seconds)
        for connection in list(connections):
            connection.sweep(interval_seconds)


def stop_signal() -> asyncio.Event:
    """Returns an event that SIGTERM or SIGINT sets. Once it is set, a further SIGINT ends the process at once."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    return stop
