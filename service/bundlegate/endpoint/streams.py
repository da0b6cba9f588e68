"""The open event streams, which hear of list changes."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache

from bundlegate.auth.callers import Caller
from bundlegate.net.asgi import EVENT_STREAM, Receive, Send, event
from bundlegate.protocol.errors import REFUSED, RpcError

HEARTBEAT_SECONDS = 15.0
_HEARTBEAT = b": keep-alive\n\n"
_HEADERS = [(b"content-type", EVENT_STREAM), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


@dataclass(eq=False, slots=True)
class Stream:
    path: str
    caller: Caller
    opening: bytes | None
    notification: bytes | None
    closing: bytes | None
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Changes that a slow reader has not heard yet fold into this one flag, so nothing queues up."""


class Streams:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._open: set[Stream] = set()
        self._closing = False

    def __len__(self) -> int:
        return len(self._open)

    def require_room(self) -> None:
        if len(self._open) >= self._max_streams:
            problem = f"{self._max_streams} streams are open, which is the limit (limits.maxStreams). Retry in 30 s."
            raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"30")])

    def announce(self, has_changed: Callable[[str, frozenset[str]], bool]) -> None:
        """Wakes the streams whose own list, by path and scopes, has changed."""
        has_changed = cache(has_changed)
        for stream in self._open:
            if stream.notification and has_changed(stream.path, stream.caller.scopes):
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
                seconds = min(stream.caller.expires_at, time.time() + HEARTBEAT_SECONDS) - time.time()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stream.wake.wait(), seconds + 0.01)
                if self._closing or gone.done() or time.time() >= stream.caller.expires_at:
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
