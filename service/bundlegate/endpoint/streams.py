"""The open event streams, which hear of list changes."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from bundlegate.auth.callers import Caller
from bundlegate.catalog.listings import Audience, Listings
from bundlegate.net.asgi import Receive, Send, begin_stream, event, write
from bundlegate.offload import admitting
from bundlegate.protocol.errors import REFUSED, RpcError

HEARTBEAT_SECONDS = 15.0
HEARTBEAT = b": keep-alive\n\n"


@dataclass(eq=False, slots=True)
class Stream:
    path: str
    caller: Caller
    opening: bytes | None
    notification: bytes | None
    closing: bytes | None
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Changes that a slow reader has not heard yet fold into this one flag, so nothing queues up."""

    @property
    def audience(self) -> Audience:
        return Audience(self.path, self.caller.scopes, stateless=self.opening is not None)


class Streams:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._open: set[Stream] = set()
        self._comparisons: set[asyncio.Task[None]] = set()
        self._closing = False

    def __len__(self) -> int:
        return len(self._open)

    def require_room(self) -> None:
        if len(self._open) >= self._max_streams:
            problem = f"{self._max_streams} streams are open, which is the limit (limits.maxStreams). Retry in 30 s."
            raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"30")])

    def announce(self, before: Listings | None, after: Listings) -> None:
        """Wakes the streams whose own list, by path and scopes, has changed. The lists are compared on a thread."""
        if streams := [stream for stream in self._open if stream.notification]:
            self._comparisons.add(task := asyncio.create_task(_wake_changed(streams, before, after)))
            task.add_done_callback(self._comparisons.discard)

    def close(self) -> None:
        self._closing = True
        for stream in self._open:
            stream.wake.set()

    async def serve(self, stream: Stream, receive: Receive, send: Send, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self._open.add(stream)
        gone = asyncio.create_task(_until_disconnect(receive, stream))
        try:
            await begin_stream(send, headers)
            await write(send, event(stream.opening) if stream.opening else [HEARTBEAT])
            while not self._closing:
                seconds = min(stream.caller.expires_at, time.time() + HEARTBEAT_SECONDS) - time.time()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stream.wake.wait(), seconds + 0.01)
                if self._closing or gone.done() or time.time() >= stream.caller.expires_at:
                    break
                changed = stream.wake.is_set()
                stream.wake.clear()
                await write(send, event(stream.notification) if changed and stream.notification else [HEARTBEAT])
            await write(send, event(stream.closing) if stream.closing else [], more=False)
        finally:
            self._open.discard(stream)
            gone.cancel()


async def _wake_changed(streams: list[Stream], before: Listings | None, after: Listings) -> None:
    lists = {stream.audience for stream in streams}
    changed = await admitting(lambda: {key for key in lists if not before or after.differs_from(before, key)})
    for stream in streams:
        if stream.audience in changed:
            stream.wake.set()


async def _until_disconnect(receive: Receive, stream: Stream) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    stream.wake.set()
