"""An event stream that may run for ever, so that the limit is on each event and not on the whole."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Protocol

import aiohttp
from httpx_sse import ServerSentEvent

from bundlegate.core.memory import Account
from bundlegate.net.events import events_in
from bundlegate.net.failures import TooLargeError

_ENDING_SECONDS = 0.01
_READ_AT_ONCE = 16 * 1024
"""Many small events that arrive together must not count as a large one."""


class StreamListener(Protocol):
    def begun(self, headers: Mapping[str, str]) -> None: ...

    def take(self, event: ServerSentEvent) -> bool:
        """False ends the stream."""


async def read_stream(
    response: aiohttp.ClientResponse, listener: StreamListener, max_bytes: int, account: Account | None
) -> None:
    """Raises UpstreamError or OverBudgetError."""
    content, held, size = response.content, 0, 0

    async def read() -> bytes:
        nonlocal held, size
        data = await content.read(min(_READ_AT_ONCE, max_bytes))
        # A stream of nothing but comments gives no event, and holds nothing.
        is_comment = size == 0 and data.startswith(b":") and b"data" not in data and data.endswith(b"\n")
        size += 0 if is_comment else len(data)
        if size > max_bytes:
            raise TooLargeError(f"one of its messages is larger than {max_bytes} bytes")
        if account and size > held:
            account.take(size - held)
            held = size
        return data

    listener.begun(response.headers)
    async with contextlib.aclosing(events_in(read, response.headers["Content-Type"])) as events:
        async for event in events:
            size = 0
            if not listener.take(event):
                break
    if not content.is_eof():  # with its end, the connection can be used again
        with contextlib.suppress(TimeoutError, aiohttp.ClientError, OSError):
            async with asyncio.timeout(_ENDING_SECONDS):
                await content.wait_eof()
