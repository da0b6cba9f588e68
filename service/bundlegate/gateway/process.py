"""Starts a gateway process, serves until a signal comes, and shuts it down in order."""

import asyncio
import contextlib
import gc
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from typing import Any

import uvloop

from bundlegate.config.deadlines import longest_call_millis
from bundlegate.core import allocator, workers
from bundlegate.core.logs import capture_library_logs, log, unblocking_log
from bundlegate.gateway.endpoint.routes import unread_request_error
from bundlegate.gateway.reloading import Reloader
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import bind, serving, stop_signal, url_of
from bundlegate.protocol.requests import prepare_for_calls
from bundlegate_contract.config_schema import Config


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
async def running_gateway(config: Config, listener: socket.socket) -> AsyncIterator[Gateway]:
    """On leaving, the gateway turns unready, ends its streams and finishes the calls in flight."""
    gateway = Gateway(config)
    gateway.address = listener.getsockname()[:2]
    options: dict[str, Any] = {
        "delay_seconds": config.shutdown_delay_millis / 1000,
        "grace_seconds": lambda: (
            (longest_call_millis(gateway.config) + gateway.config.manifest_timeout_millis) / 1000 + 1
        ),
        "client_timeout_seconds": config.client_timeout_millis / 1000,
        "http_parser": config.http_parser,
    }
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(gateway.stop)
        # The admin listener is opened first and so closed last, which lets it answer while the gateway drains.
        if config.admin:
            from bundlegate.gateway.admin.app import serving_admin

            gateway.admin_url = await stack.enter_async_context(serving_admin(gateway, config.admin))

        def app(scope: Any, receive: Any, send: Any) -> Any:
            return gateway.app(scope, receive, send)  # a reload may bring other paths

        async with serving(app, listener, error_body=unread_request_error, budget=gateway.budget, **options):
            log("info", "listening", url=url_of(listener) + config.public_path)
            gateway.start()
            try:
                yield gateway
            finally:
                log("info", "stopping")
                gateway.drain()


async def serve(config: Config, reloader: Reloader | None = None) -> None:
    stop = stop_signal()
    prepare_for_calls()
    if reloader:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.ask)
    with bind(config.host, config.port) as listener:
        async with running_gateway(config, listener) as gateway:
            reloads = asyncio.create_task(reloader.keep_current(gateway)) if reloader else None
            trimming = asyncio.create_task(allocator.keep_trimming())
            await stop.wait()
            trimming.cancel()
            if reloads:
                reloads.cancel()
                await asyncio.wait([reloads])
