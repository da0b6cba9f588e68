"""A link over the HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message to it."""

import asyncio
import contextlib
from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from bundlegate.core import jsontext
from bundlegate.net.events import Event
from bundlegate.net.failures import NoConnectionError, UpstreamError
from bundlegate.net.hosts import origin_of
from bundlegate.protocol.messages import Incoming
from bundlegate.sources.mcp.http_access import HttpAccess
from bundlegate.sources.mcp.links import ForgottenError, Listener, MultiplexedLink, StatusError, UpstreamRequest


class OldSseLink(MultiplexedLink):
    def __init__(self, access: HttpAccess, listener: Listener, headers: Mapping[str, str]) -> None:
        super().__init__(listener, headers, access.limits.max_reply_bytes)
        self._access = access
        self._endpoint = ""
        self._is_settled = asyncio.Event()
        """Is set once the server has named the endpoint for POSTs, or the stream has ended."""
        self._reader = asyncio.create_task(self._read())

    async def wait_for_endpoint(self) -> None:
        await self._is_settled.wait()
        if not self.is_alive:
            raise NoConnectionError(self._end_reason)

    async def _read(self) -> None:
        reason = "its event stream has ended"
        try:
            reply = await self._access.send("GET", UpstreamRequest(self.headers), {}, None, self)
            if not self._endpoint:
                reason = f"it is no MCP server: initialize failed, and a GET gave no endpoint (HTTP {reply.status})"
        except UpstreamError as error:
            reason = str(error)
        finally:
            self._end(reason)
            self._is_settled.set()

    def on_open(self, headers: Mapping[str, str]) -> None:
        pass

    def on_event(self, event: Event) -> bool:
        if event.name == "endpoint" and not self._endpoint:
            self._endpoint = self._on_own_origin(event.data.decode().strip())
            self._is_settled.set()
        elif event.name == "message" and event.data:
            try:
                self._receive(event.data)
            except jsontext.JsonError:
                self._remark("it sent an event that is not JSON-RPC")
        return True

    def _on_own_origin(self, endpoint: str) -> str:
        with contextlib.suppress(ValueError):
            url = urljoin(self._access.url, endpoint)
            if origin_of(url) == origin_of(self._access.url) and "@" not in urlsplit(url).netloc and "\\" not in url:
                return url
        raise UpstreamError("it names an endpoint on another origin than mcpUrl's, to which nothing is sent")

    async def request(self, request_id: int, text: bytes, request: UpstreamRequest) -> Incoming:
        try:
            return await super().request(request_id, text, request)
        finally:
            self._stop_reading_if_retired()

    async def _write(self, text: bytes, request: UpstreamRequest) -> None:
        reply = await self._access.send("POST", request, {}, text, url=self._endpoint)
        if reply.status == 404:
            self._retire("it no longer knows the gateway's session")
            self._stop_reading_if_retired()
            raise ForgottenError("it no longer knows the gateway's session (HTTP 404)")
        if reply.status >= 300:
            raise StatusError(replace(reply, body=b""))  # The body may quote the session's id.

    def _stop_reading_if_retired(self) -> None:
        """The stream of a forgotten session stays open for the requests that may still be answered on it."""
        if not (self.is_alive or self._waiting):
            self._reader.cancel()

    async def close(self) -> None:
        await super().close()
        self._reader.cancel()
