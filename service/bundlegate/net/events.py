"""Reads another service's server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import httpx
from httpx_sse import EventSource

EventHandler = Callable[[str, str], bool]
"""Takes an event's name and data, and returns whether to read on."""

_MEDIA_TYPE = "text/event-stream"
_PARSED_AT_ONCE = 16 * 1024


def is_event_stream(content_type: str) -> bool:
    return content_type[: len(_MEDIA_TYPE)].lower() == _MEDIA_TYPE


async def read_events(body: AsyncIterator[bytes], on_event: EventHandler) -> None:
    # The format is always UTF-8, and may start with a byte order mark.
    response = httpx.Response(
        200, headers={"content-type": _MEDIA_TYPE}, content=_in_turns(body), default_encoding="utf-8-sig"
    )
    async with contextlib.aclosing(EventSource(response).aiter_sse()) as events:
        async for event in events:
            if not on_event(event.event, event.data):
                return


async def _in_turns(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A flood of small events must not keep other requests waiting."""
    async for data in body:
        for start in range(0, len(data), _PARSED_AT_ONCE):
            yield data[start : start + _PARSED_AT_ONCE]
            await asyncio.sleep(0)
