"""The open event streams, which hear of list changes."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from bundlegate.asgi import EVENT_STREAM, Receive, Send, event

HEARTBEAT_SECONDS = 15.0
_HEARTBEAT = b": keep-alive\n\n"
_HEADERS = [(b"content-type", EVENT_STREAM), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


@dataclass(eq=False, slots=True)
class Stream:
    opening: bytes | None
    notification: bytes | None
    closing: bytes | None
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Changes that a slow reader has not heard yet fold into this one flag, so nothing queues up."""


class Streams:
    def __init__(self) -> None:
        self._open: set[Stream] = set()
        self._closing = False

    def __len__(self) -> int:
        return len(self._open)

    def announce(self) -> None:
        for stream in self._open:
            if stream.notification:
                stream.wake.set()

    def close(self) -> None:
        self._closing = True
        for stream in self._open:
            stream.wake.set()

    async def serve(self, stream: Stream, receive: Receive, send: Send, headers: Iterable[tuple[bytes, bytes]]) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        self._open.add(stream)
        gone = asyncio.create_task(_until_disconnect(receive, stream))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS, *headers]})
            await write(event(stream.opening) if stream.opening else _HEARTBEAT)
            while not self._closing:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stream.wake.wait(), HEARTBEAT_SECONDS)
                if self._closing or gone.done():
                    break
                changed = stream.wake.is_set()
                stream.wake.clear()
                await write(event(stream.notification) if changed and stream.notification else _HEARTBEAT)
            await write(event(stream.closing) if stream.closing else b"", more=False)
        finally:
            self._open.discard(stream)
            gone.cancel()


async def _until_disconnect(receive: Receive, stream: Stream) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    stream.wake.set()
