"""One HTTP request to the gateway's own application, made in this process and without a socket."""

import asyncio
from collections.abc import Callable
from typing import Any

from bundlegate.net import asgi

_DATA = b"data: "


class InnerRequest:
    """Hands each message of the reply to `on_message`. To the endpoint it is also the request's connection."""

    carries_headers = False

    def __init__(
        self,
        client: str,
        on_message: Callable[["InnerRequest", bytes], None],
        has_caught_up: asyncio.Event | None = None,
    ) -> None:
        """`client` takes the place of the client's address. A stream pauses while `has_caught_up` is not set."""
        self.status = 0
        self.reply_headers: asgi.Headers = {}
        self.is_stream = False
        self.opening: bytes | None = None
        """A message that comes first, if the reply turns out to be a stream."""
        self._client = (client, 0)
        self._has_caught_up = has_caught_up
        self._on_message = on_message
        self._body: bytes | None = None
        self._pieces: asgi.Pieces = []
        self._has_hung_up = asyncio.Event()
        self._on_hang_up: Callable[[], None] | None = None

    async def run(self, app: Callable[..., Any], method: str, path: str, headers: asgi.HeaderList, body: bytes) -> None:
        self._body = body
        scope = {
            "method": method,
            "path": path,
            "headers": headers,
            "client": self._client,
            "state": {"connection": self},
        }
        try:
            await app(scope, self._receive, self._send)
        finally:
            self._on_hang_up = None

    def when_hung_up(self, notify: Callable[[], None]) -> None:
        self._on_hang_up = notify
        if self._has_hung_up.is_set():
            notify()

    def hang_up(self) -> None:
        """Has the effect that closing the connection has over HTTP."""
        if not self._has_hung_up.is_set():
            self._has_hung_up.set()
            if self._on_hang_up:
                self._on_hang_up()

    async def _receive(self) -> dict[str, Any]:
        body, self._body = self._body, None
        if body is not None:
            return {"type": "http.request", "body": body, "more_body": False}
        await self._has_hung_up.wait()
        return {"type": "http.disconnect"}

    async def _send(self, event: dict[str, Any]) -> None:
        if event["type"] == "http.response.start":
            self.status, self.reply_headers = event["status"], dict(event["headers"])
            self.is_stream = self.reply_headers.get(b"content-type") == asgi.EVENT_STREAM
            if self.is_stream and self.opening:
                self._on_message(self, self.opening)
            return
        self._pieces.append(event["body"])
        is_last = not event.get("more_body")
        # The endpoint writes whole events, each with one line of data, but it may cut a large one into slices.
        if not (is_last or (self.is_stream and event["body"].endswith(b"\n\n"))):
            return
        text, self._pieces = b"".join(self._pieces), []
        if self.is_stream:
            for line in text.split(b"\n"):
                if line.startswith(_DATA):
                    self._on_message(self, line.removeprefix(_DATA))
        elif text := text.strip():  # a slow reply begins with spaces
            self._on_message(self, text.replace(b"\n", b" ").replace(b"\r", b" "))  # HTTP allows JSON on many lines
        # While the client is behind, its notifications wait in the endpoint, which limits them.
        if self._has_caught_up and not is_last:
            await self._has_caught_up.wait()
