"""Starts a gateway process, serves until a signal comes, and shuts it down in order."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from typing import TYPE_CHECKING, Any

import uvloop

from bundlegate.core import allocator, workers
from bundlegate.core.logs import capture_library_logs, log, unblocking_log
from bundlegate.gateway.endpoint.routes import unread_request_error
from bundlegate.gateway.listening import listening
from bundlegate.gateway.reloading import Reloader
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import ListenError, bind, stop_signal, url_of
from bundlegate.net.hosts import is_loopback
from bundlegate.protocol.requests import prepare_for_calls
from bundlegate_contract.config_schema import Admin, Config

if TYPE_CHECKING:
    from bundlegate.gateway.stdio.pipes import Pipes


def run(main: Coroutine[Any, Any, None]) -> None:
    import aiohttp  # noqa: F401 - every source needs it, and imported here it is frozen with the rest

    capture_library_logs()
    # The usual soft limit of 1,024 is below what the default caps on streams and calls allow.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses its own hard limit when that is "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    allocator.return_large_blocks_at_once()
    # What the imports made lives as long as the process. A full collection that looked at it would pause every call for
    # twice as long.
    gc.freeze()
    # This is the default from Python 3.13 on. With the older 700, the calls in flight alone start a collection in every
    # turn of the loop.
    gc.set_threshold(2000)
    # A request gives up the interpreter at every read and write. While a thread admits a manifest, the request waits
    # this long to get it back, in place of Python's 5 ms.
    sys.setswitchinterval(0.001)
    with unblocking_log():
        try:
            uvloop.run(main)
        finally:
            workers.stop()


@contextlib.asynccontextmanager
async def running_gateway(
    config: Config, listener: socket.socket, reloader: Reloader | None = None
) -> AsyncIterator[Gateway]:
    """On leaving, the gateway turns unready, ends its streams and finishes the calls in flight."""
    gateway = Gateway(config, reloader.written if reloader else None)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(gateway.stop)
        # The admin listener is opened first and so closed last, which lets it answer while the gateway drains.
        if config.admin:
            from bundlegate.gateway.admin.app import serving_admin

            gateway.admin_url = await stack.enter_async_context(serving_admin(gateway, config.admin))

        def app(scope: Any, receive: Any, send: Any) -> Any:
            return gateway.app(scope, receive, send)  # a reload may bring other paths

        async with listening(
            gateway,
            app,
            listener,
            has_calls=lambda: True,
            delay_seconds=config.shutdown_delay_millis / 1000,
            error_body=unread_request_error,
            budget=gateway.budget,
        ):
            log("info", "listening", url=url_of(listener) + config.public_path)
            gateway.start()
            try:
                yield gateway
            finally:
                log("info", "stopping")
                gateway.drain()


async def serve(config: Config, reloader: Reloader | None = None) -> None:
    stop = _prepare_to_serve(reloader)
    with bind(config.host, config.port) as listener:
        async with running_gateway(config, listener, reloader) as gateway, _maintaining(gateway, reloader):
            await stop.wait()


async def serve_stdio(config: Config, reloader: Reloader | None, pipes: "Pipes", view: str | None) -> None:
    """Serves the one client that has started this process. Raises ConfigError."""
    from bundlegate.gateway.stdio.caller import StdioCaller
    from bundlegate.gateway.stdio.page_listener import keep_serving_pages
    from bundlegate.gateway.stdio.serving import running, serve_client

    stop = _prepare_to_serve(reloader)
    caller, gateway = StdioCaller(os.environ, view), Gateway(config, reloader.written if reloader else None)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(gateway.stop)
        await caller.require_admission(gateway)
        if config.admin:
            gateway.admin_url = await _open_desktop_admin(stack, gateway, config.admin)
        async with _maintaining(gateway, reloader), running(keep_serving_pages(gateway)):
            await serve_client(gateway, caller, pipes, stop)


async def _open_desktop_admin(stack: contextlib.AsyncExitStack, gateway: Gateway, settings: Admin) -> str:
    """Listens only on loopback. If another client's gateway has taken the port already, it takes a free one."""
    from bundlegate.gateway.admin.app import serving_admin

    if not is_loopback(settings.host):
        settings = settings.model_copy(update={"host": "127.0.0.1"})
    try:
        return await stack.enter_async_context(serving_admin(gateway, settings))
    except ListenError as error:
        log("warning", "admin_port_taken", error=str(error))
        return await stack.enter_async_context(serving_admin(gateway, settings.model_copy(update={"port": 0})))


def _prepare_to_serve(reloader: Reloader | None) -> asyncio.Event:
    """Returns the event that a signal to stop sets."""
    stop = stop_signal()
    prepare_for_calls()
    if reloader:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.ask)
    return stop


@contextlib.asynccontextmanager
async def _maintaining(gateway: Gateway, reloader: Reloader | None) -> AsyncIterator[None]:
    """Within the block, the configuration is kept current and freed memory goes back to the system."""
    reloads = asyncio.create_task(reloader.keep_current(gateway)) if reloader else None
    trimming = asyncio.create_task(allocator.keep_trimming())
    try:
        yield
    finally:
        trimming.cancel()
        if reloads:
            reloads.cancel()
            await asyncio.wait([reloads])
