"""Sends HTTP requests to one MCP server, with the bundle's credentials."""

from collections.abc import Awaitable, Mapping
from urllib.parse import urljoin

from bundlegate.net.call_client import CallClient
from bundlegate.net.events import StreamListener
from bundlegate.net.replies import Reply
from bundlegate.sources.mcp.links import UpstreamRequest
from bundlegate.sources.upstream import Upstream
from bundlegate_contract.config_schema import Limits

# A server holds a compressed event stream back until a block is full, so compression is declined.
_UNCOMPRESSED = {"Accept-Encoding": "identity"}
_HEADERS_BY_METHOD = {
    "POST": {"Accept": "application/json, text/event-stream", "Content-Type": "application/json", **_UNCOMPRESSED},
    "GET": {"Accept": "text/event-stream", **_UNCOMPRESSED},
    "DELETE": _UNCOMPRESSED,
}


class HttpAccess:
    def __init__(self, url: str, upstream: Upstream, limits: Limits) -> None:
        self.url = url
        self.limits = limits
        self._upstream = upstream
        self._client: CallClient | None = None

    async def send(
        self,
        method: str,
        request: UpstreamRequest,
        extra_headers: Mapping[str, str],
        body: bytes | None = None,
        listener: StreamListener | None = None,
        url: str | None = None,
    ) -> Reply:
        """Raises UpstreamError or OverBudgetError."""
        client = self._client = self._client or CallClient(self._upstream.egress)
        headers = {**request.headers, **_HEADERS_BY_METHOD[method], **extra_headers}

        def send_with(authorization: dict[str, str]) -> Awaitable[Reply]:
            return client.send(
                method,
                url or self.url,
                headers | authorization if authorization else headers,
                body,
                request.max_bytes or self.limits.max_reply_bytes,
                account=request.account,
                on_sent=request.mark_sent,
                listener=listener,
            )

        if tokens := self._upstream.tokens:
            return await tokens.send(send_with, may_repeat=request.call is None or request.call.tool.read_only)
        return await send_with({})

    def adopt_redirect(self, reply: Reply) -> bool:
        """Takes the new URL from a redirect that only adds or drops a final slash, as Starlette's do."""
        path, mark, query = self.url.partition("?")
        other = (path[:-1] if path.endswith("/") else path + "/") + mark + query
        try:
            is_slash = reply.status in (307, 308) and urljoin(self.url, reply.headers.get("Location", "")) == other
        except ValueError:
            return False
        self.url = other if is_slash else self.url
        return is_slash

    async def close(self) -> None:
        if self._client:
            await self._client.close()
