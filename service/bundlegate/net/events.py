"""Reads another service's server-sent events."""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable

import httpx
from httpx_sse import EventSource, ServerSentEvent

from bundlegate.jsontext import shown
from bundlegate.net.charsets import codec_of, parsed_type
from bundlegate.net.failures import UpstreamError

EventHandler = Callable[[str, str], bool]
"""Takes an event's name and data, and returns whether to read on."""

_MEDIA_TYPE = "text/event-stream"
_PARSED_AT_ONCE = 16 * 1024


def is_event_stream(content_type: str) -> bool:
    return content_type[: len(_MEDIA_TYPE)].lower() == _MEDIA_TYPE


async def read_events(body: AsyncIterator[bytes], content_type: str, on_event: EventHandler) -> None:
    """Raises UpstreamError."""
    async with contextlib.aclosing(events_in(body, content_type)) as events:
        async for event in events:
            if not on_event(event.event, event.data):
                return


def events_in(body: AsyncIterator[bytes], content_type: str) -> AsyncGenerator[ServerSentEvent, None]:
    text = _in_turns(body, parsed_type(content_type)[1])
    response = httpx.Response(200, headers={"content-type": _MEDIA_TYPE}, content=text, default_encoding="utf-8-sig")
    return EventSource(response).aiter_sse()


async def _in_turns(body: AsyncIterator[bytes], charset: str) -> AsyncIterator[bytes]:
    """As UTF-8, in small pieces: a flood of events must not keep other requests waiting."""
    try:
        decoder = codecs.getincrementaldecoder(codec_of(charset))()  # httpx would replace what it cannot read
        async for data in body:
            for start in range(0, len(data), _PARSED_AT_ONCE):
                yield decoder.decode(data[start : start + _PARSED_AT_ONCE]).encode()
                await asyncio.sleep(0)
    except (LookupError, UnicodeError):
        raise UpstreamError(f"its event stream cannot be read as text in the charset {shown(charset)}") from None
