"""Serves an ASGI application on a socket, with uvicorn, and stops when told to."""

import asyncio
import contextlib
import math
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import uvicorn

from bundlegate.core.jsontext import encode
from bundlegate.core.memory import MemoryBudget
from bundlegate.net.connection import MAX_HEAD_BYTES, SWEEPS_PER_TIMEOUT, Connection, ErrorBody, connection_of

# This is longer than a router keeps an idle connection to us (OpenShift's keeps it for 300 s), so that the router
# closes first and never sends a request on a connection that we are closing.
_KEEP_ALIVE_SECONDS = 330
LAST_REQUEST_SECONDS = 0.25
_RECLAIM_SECONDS = 0.1


class ListenError(Exception):
    pass


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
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


class _Server(uvicorn.Server):
    stops_listening_first = False

    def capture_signals(self) -> Any:
        """uvicorn would raise the signal again after its shutdown, and the exit code would not be 0."""
        return contextlib.nullcontext()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.stops_listening_first:
            for server in self.servers:
                server.close()
        await super().shutdown(sockets)


def _plain_error(_status: int, problem: str) -> bytes:
    return encode({"error": problem})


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
    connections: set[Connection] = set()
    budget = budget or MemoryBudget(sys.maxsize)
    budget.reclaim = _closer_of_idle(connections)
    options: dict[str, Any] = {
        "http": partial(Connection, connections, budget, error_body, http_parser),
        # Without it uvicorn would close a busy connection between two requests, and lose the one on its way.
        "timeout_lame_duck": delay_seconds or LAST_REQUEST_SECONDS,
    }
    config = uvicorn.Config(
        lambda scope, receive, send: connection_of(scope).serve(app, scope, receive, send),
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        **options,
    )
    server = _Server(config)
    server.stops_listening_first = not delay_seconds
    task = asyncio.create_task(server.serve([listener]))
    sweeping = asyncio.create_task(_keep_sweeping(connections, client_timeout_seconds))
    try:
        yield
    finally:
        config.timeout_graceful_shutdown = grace = math.ceil(grace_seconds())
        server.should_exit = True
        await asyncio.wait([task], timeout=delay_seconds)
        # A stalled client would use up the whole grace, which is meant for calls in flight.
        sweeping.cancel()
        sweeping = asyncio.create_task(_keep_sweeping(connections, min(client_timeout_seconds, grace / 10)))
        task.add_done_callback(lambda _: sweeping.cancel())
        await task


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
    """uvicorn would wait for a slow client for ever. One sweep over all costs less than a timer for each request."""
    while True:
        await asyncio.sleep(timeout_seconds / SWEEPS_PER_TIMEOUT)
        for connection in list(connections):
            connection.sweep()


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
