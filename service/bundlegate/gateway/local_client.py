"""Calls a gateway that runs in this process. It declares no capability, so no tool can ask it a question."""

from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
import msgspec

from bundlegate.catalog.snapshot import Catalog
from bundlegate.core import jsontext
from bundlegate.net.events import is_event_stream, read_events
from bundlegate.protocol import messages, meta_keys, versions
from bundlegate.protocol.headers import mirrored

Message = dict[str, Any]
_MAX_DEPTH = 300


class RefusedError(Exception):
    """The gateway refused to list its tools for this caller."""


class Client:
    def __init__(self, http: aiohttp.ClientSession, url: str, catalog: Catalog, headers: Mapping[str, str]) -> None:
        self.catalog = catalog
        self._http = http
        self._url = url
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

        def take(_name: str, data: bytes) -> bool:
            message = jsontext.decode(data, _MAX_DEPTH)
            if "method" not in message:
                response.update(message)
            elif on_progress and message["method"] == "notifications/progress":
                on_progress(message["params"])
            return True

        async with self._http.post(self._url, data=body, headers={**self._headers, **own, **headers}) as reply:
            if is_event_stream(content_type := reply.headers.get("Content-Type", "")):
                await read_events(reply.content.readany, content_type, take)
            else:
                take("", await reply.read())
        return response
