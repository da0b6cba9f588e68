"""Sends HTTP requests to one MCP server, with the bundle's credentials."""

from collections.abc import Mapping
from urllib.parse import urljoin

from bundlegate.net.call_client import CallClient
from bundlegate.net.long_streams import StreamListener
from bundlegate.net.replies import Reply
from bundlegate.sources.mcp.links import UpstreamRequest
from bundlegate.sources.upstream import Upstream
from bundlegate_contract.config_schema import Limits

# A compressed event stream is held back until a block is full.
_OF_ALL = {"Accept-Encoding": "identity"}
_BY_METHOD = {
    "POST": {"Accept": "application/json, text/event-stream", "Content-Type": "application/json", **_OF_ALL},
    "GET": {"Accept": "text/event-stream", **_OF_ALL},
    "DELETE": _OF_ALL,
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
        visit: UpstreamRequest,
        own: Mapping[str, str],
        body: bytes | None = None,
        listener: StreamListener | None = None,
        url: str | None = None,
    ) -> Reply:
        """Raises UpstreamError or OverBudgetError."""
        client = self._client = self._client or CallClient(self._upstream.egress)
        headers, tokens = {**visit.headers, **_BY_METHOD[method], **own}, self._upstream.tokens
        may_change_token = visit.call is None or visit.call.tool.read_only
        max_bytes = visit.max_bytes or self.limits.max_reply_bytes
        while True:
            if token := await tokens.get() if tokens else None:
                headers["Authorization"] = token.header
            reply = await client.send(
                method,
                url or self.url,
                headers,
                body,
                max_bytes,
                account=visit.account,
                on_sent=visit.mark_sent,
                listener=listener,
            )
            if not (reply.status == 401 and tokens and token and tokens.drop(token) and may_change_token):
                return reply
            may_change_token = False

    def follows(self, reply: Reply) -> bool:
        """Takes up a redirect that only adds or drops a slash at the end, as Starlette sends. It follows no other."""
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
