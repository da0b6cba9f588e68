"""Reads another service's server-sent events."""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import lru_cache

import httpx
from httpx_sse import EventSource, ServerSentEvent

from bundlegate.core.jsontext import shown
from bundlegate.net.charsets import codec_of, parsed_type
from bundlegate.net.failures import UpstreamError

EventHandler = Callable[[str, str], bool]
"""Takes an event's name and data, and returns whether to read on."""
Read = Callable[[], Awaitable[bytes]]
"""Gives the next bytes of a body, and none at its end."""

_MEDIA_TYPE = "text/event-stream"
_PARSED_AT_ONCE = 16 * 1024
_HEADERS = httpx.Headers({"content-type": _MEDIA_TYPE})
_NO_STREAM = httpx.ByteStream(b"")


@lru_cache(maxsize=128)
def is_event_stream(content_type: str) -> bool:
    return content_type[: len(_MEDIA_TYPE)].lower() == _MEDIA_TYPE


async def read_events(read: Read, content_type: str, on_event: EventHandler) -> None:
    """Raises UpstreamError."""
    async with contextlib.aclosing(events_in(read, content_type)) as events:
        async for event in events:
            if not on_event(event.event, event.data):
                return


def events_in(read: Read, content_type: str) -> AsyncGenerator[ServerSentEvent, None]:
    return EventSource(_Text(read, parsed_type(content_type)[1])).aiter_sse()


class _Text(httpx.Response):
    """What httpx-sse reads. httpx's own decoding would replace what it cannot read, and costs more than the call.

    It comes in small pieces, since a flood of events must not keep other requests waiting.
    """

    def __init__(self, read: Read, charset: str) -> None:
        super().__init__(200, headers=_HEADERS, stream=_NO_STREAM)
        self._read = read
        self._charset = charset
        self._characters: codecs.IncrementalDecoder | None = None
        self._rest = memoryview(b"")
        self._bytes_in_this_turn = 0

    def aiter_text(self, chunk_size: int | None = None) -> "_Text":
        return self

    def __aiter__(self) -> "_Text":
        return self

    async def __anext__(self) -> str:
        if self._bytes_in_this_turn >= _PARSED_AT_ONCE:
            self._bytes_in_this_turn = 0
            await asyncio.sleep(0)
        if not (data := self._rest or memoryview(await self._read())):
            raise StopAsyncIteration
        piece, self._rest = bytes(data[:_PARSED_AT_ONCE]), data[_PARSED_AT_ONCE:]
        self._bytes_in_this_turn += len(piece)
        try:
            if self._characters is None:
                codec = codec_of(self._charset)
                self._characters = codecs.getincrementaldecoder("utf-8-sig" if codec == "utf-8" else codec)()
            return self._characters.decode(piece)
        except (LookupError, UnicodeError):
            problem = f"its event stream cannot be read as text in the charset {shown(self._charset)}"
            raise UpstreamError(problem) from None
