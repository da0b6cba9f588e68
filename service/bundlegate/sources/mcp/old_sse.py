"""A link over the HTTP+SSE transport of 2024-11-05: one stream for all that the server says, and a POST to it."""

import asyncio
import contextlib
from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

from httpx_sse import ServerSentEvent
from msgspec.structs import replace

from bundlegate.core import jsontext
from bundlegate.net.failures import NoConnectionError, UpstreamError
from bundlegate.net.hosts import origin_of
from bundlegate.protocol.messages import Incoming, read_messages
from bundlegate.sources.mcp.http_access import HttpAccess
from bundlegate.sources.mcp.links import ForgottenError, Listener, SharedLine, StatusError, UpstreamRequest


class OldSseLink(SharedLine):
    def __init__(self, access: HttpAccess, listener: Listener, headers: Mapping[str, str]) -> None:
        super().__init__(listener, headers, access.limits.max_reply_bytes)
        self._access = access
        self._endpoint = ""
        self._has_begun = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    async def started(self) -> None:
        await self._has_begun.wait()
        if not self.is_alive:
            raise NoConnectionError(self._cause)

    async def _read(self) -> None:
        cause = "its event stream has ended"
        try:
            reply = await self._access.send("GET", UpstreamRequest(self.headers), {}, None, self)
            if not self._endpoint:
                cause = f"it is no MCP server: initialize failed, and a GET gave no endpoint (HTTP {reply.status})"
        except UpstreamError as error:
            cause = str(error)
        finally:
            self._end(cause)
            self._has_begun.set()

    def begun(self, headers: Mapping[str, str]) -> None:
        pass

    def take(self, event: ServerSentEvent) -> bool:
        if event.event == "endpoint" and not self._endpoint:
            self._endpoint = self._on_own_origin(event.data.strip())
            self._has_begun.set()
        elif event.event == "message" and event.data:
            try:
                for message in read_messages(event.data.encode()):
                    self._take(message)
            except jsontext.JsonError:
                self._remark("it sent an event that is not JSON-RPC")
        return True

    def _on_own_origin(self, endpoint: str) -> str:
        with contextlib.suppress(ValueError):
            url = urljoin(self._access.url, endpoint)
            if origin_of(url) == origin_of(self._access.url) and "@" not in urlsplit(url).netloc and "\\" not in url:
                return url
        raise UpstreamError("it names an endpoint on another origin than mcpUrl's, to which nothing is sent")

    async def ask(self, request_id: int, text: bytes, visit: UpstreamRequest) -> Incoming:
        try:
            return await super().ask(request_id, text, visit)
        finally:
            self._stop_reading_if_left()

    async def _write(self, text: bytes, visit: UpstreamRequest) -> None:
        reply = await self._access.send("POST", visit, {}, text, url=self._endpoint)
        if reply.status == 404:
            self._leave()
            raise ForgottenError("it no longer knows the gateway's session (HTTP 404)")
        if reply.status >= 300:
            raise StatusError(replace(reply, body=b""))  # it may quote the endpoint, which is the session's id

    def _leave(self) -> None:
        if self.is_alive:
            self.is_alive, self._cause = False, "it no longer knows the gateway's session"
            self._listener.ended(self)
            self._stop_reading_if_left()

    def _stop_reading_if_left(self) -> None:
        """The stream of a forgotten session stays open for the requests that may still be answered on it."""
        if not (self.is_alive or self._waiting):
            self._reader.cancel()

    async def close(self) -> None:
        await super().close()
        self._reader.cancel()
