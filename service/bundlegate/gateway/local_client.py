"""Calls a gateway that runs in this process. It declares no capability, so no tool can ask it a question."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
import msgspec

from bundlegate.catalog.snapshot import Catalog
from bundlegate.core import jsontext
from bundlegate.gateway.inner_request import InnerRequest
from bundlegate.net.events import is_event_stream, read_events
from bundlegate.protocol import messages, meta_keys, versions
from bundlegate.protocol.headers import mirrored

Message = dict[str, Any]
Post = Callable[[Mapping[str, str], bytes, Callable[[bytes], None]], Awaitable[None]]
"""Sends a request's headers and body, and hands each message of the reply to a function."""
_MAX_DEPTH = 300


def over_http(http: aiohttp.ClientSession, url: str) -> Post:
    async def post(headers: Mapping[str, str], body: bytes, take: Callable[[bytes], None]) -> None:
        def take_event(_name: str, data: bytes) -> bool:
            take(data)
            return True

        async with http.post(url, data=body, headers=headers) as reply:
            if is_event_stream(content_type := reply.headers.get("Content-Type", "")):
                await read_events(reply.content.readany, content_type, take_event)
            else:
                take(await reply.read())

    return post


def in_process(app: Callable[..., Any], path: str, client: str) -> Post:
    """Needs no port, and meets the same checks. `client` takes the place of the client's address."""

    async def post(headers: Mapping[str, str], body: bytes, take: Callable[[bytes], None]) -> None:
        encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        await InnerRequest(client, lambda _, text: take(text)).run(app, "POST", path, encoded, body)

    return post


class RefusedError(Exception):
    """The gateway refused to list its tools for this caller."""


class Client:
    def __init__(self, post: Post, catalog: Catalog, headers: Mapping[str, str]) -> None:
        self.catalog = catalog
        self._post = post
        self._headers = headers

    async def tools(self) -> list[dict[str, Any]]:
        """Raises RefusedError."""
        response = await self._request("tools/list", {}, {})
        if "error" in response:
            raise RefusedError(response["error"]["message"])
        return list(response["result"]["tools"])

    async def call(self, name: str, arguments: bytes, on_progress: Callable[[Message], None] | None = None) -> Message:
        """Sends `arguments`, a JSON object, byte for byte, and returns the JSON-RPC response."""
        headers = {"Mcp-Name": mirrored(name)}
        for param in placed.tool.header_params if (placed := self.catalog.tools.get(name)) else ():
            value = jsontext.value_at(jsontext.decode(arguments, _MAX_DEPTH), param.path)
            if value is not None and not isinstance(value, dict | list):
                headers[param.header] = mirrored(value)
        params = {"name": name, "arguments": msgspec.Raw(arguments)}
        return await self._request("tools/call", params, headers, on_progress)

    async def _request(
        self,
        method: str,
        params: Message,
        headers: dict[str, str],
        on_progress: Callable[[Message], None] | None = None,
    ) -> Message:
        meta: Message = {meta_keys.VERSION: versions.STATELESS, meta_keys.CAPABILITIES: {}}
        if on_progress:
            meta["progressToken"] = 1
        own = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": versions.STATELESS,
            "Mcp-Method": method,
        }
        body = messages.request(1, method, params | {"_meta": meta})
        response: Message = {}

        def take(data: bytes) -> None:
            message = jsontext.decode(data, _MAX_DEPTH)
            if "method" not in message:
                response.update(message)
            elif on_progress and message["method"] == "notifications/progress":
                on_progress(message["params"])

        await self._post({**self._headers, **own, **headers}, body, take)
        return response
