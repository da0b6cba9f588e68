"""Runs a gateway for one client on standard input and output, from its start to its end."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable

from bundlegate.core.logs import log
from bundlegate.core.memory import Account
from bundlegate.gateway.replica import Gateway
from bundlegate.gateway.stdio.bridge import Bridge
from bundlegate.gateway.stdio.caller import StdioCaller
from bundlegate.gateway.stdio.pipes import LineWriter, Pipes, read_lines

_FIRST_LISTS_SECONDS = 8
_LAST_REQUESTS_SECONDS = 5
_LAST_OUTPUT_SECONDS = 1


async def serve_client(gateway: Gateway, caller: StdioCaller, pipes: Pipes, stop: asyncio.Event) -> None:
    """Returns once the input has ended, the client has closed the output, or `stop` is set."""
    writer = LineWriter(pipes.output, Account(gateway.budget), stop.set)
    has_started = asyncio.Event()
    bridge = Bridge(gateway, caller, writer, has_started)

    async def serve_all_input() -> None:
        async for line in read_lines(pipes.input, lambda: gateway.config.limits.max_request_bytes):
            bridge.take(line)
            if writer.account.held > gateway.budget.total:  # even refusals would pile up for a client that never reads
                await writer.has_caught_up.wait()
        gateway.drain()
        await bridge.finish(_LAST_REQUESTS_SECONDS)
        await writer.has_caught_up.wait()

    log("info", "serving_stdio", path=caller.resource_in(gateway).path)
    gateway.start()
    try:
        async with running(_wait_for_first_lists(gateway, has_started)), running(serve_all_input()) as serving:
            serving.add_done_callback(lambda _: stop.set())
            await stop.wait()
    finally:
        log("info", "stopping")
        gateway.drain()
        await bridge.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(writer.has_caught_up.wait(), _LAST_OUTPUT_SECONDS)
        writer.stop_writing()


async def _wait_for_first_lists(gateway: Gateway, has_started: asyncio.Event) -> None:
    """Waits for optional bundles too. They start together with the client, which may keep the first list it gets."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_LISTS_SECONDS):
            await gateway.registry.refresh()
            await gateway.registry.first_catalog()
    has_started.set()


@contextlib.asynccontextmanager
async def running(work: Awaitable[object]) -> AsyncIterator[asyncio.Future[object]]:
    """Runs the work beside the block, and cancels it at the block's end."""
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
