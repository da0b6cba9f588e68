"""Answers one well-formed MCP request."""

from collections.abc import Mapping
from typing import Any

from bundlegate.calls.pipeline import Calls, Context
from bundlegate.catalog.views import Shelf
from bundlegate.endpoint.streams import Stream
from bundlegate.protocol import responses
from bundlegate.protocol.errors import REFUSED, RpcError
from bundlegate.protocol.requests import Request
from bundlegate.registry.refresh import Registry
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.config_schema import Auth, Config


class Methods:
    def __init__(self, config: Config, registry: Registry, calls: Calls) -> None:
        self.shelves: Mapping[str, Shelf] = {}
        """By path. Empty until there is a snapshot, and then replaced whole."""
        self._registry = registry
        self._calls = calls
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    async def answer(self, request: Request, received: dict[str, Any], context: Context) -> bytes | Stream:
        """`received` is the message with its numbers as they were spelt."""
        request_id, path = received["id"], context.resource.path
        match request.message:
            case mcp.CallToolRequest(params=params):
                # No name holds the shelf, or a slow call would keep all of an old catalog alive.
                tool = (self.shelves or await self._first_shelves())[path].tools.get(params.name)
                result = await self._calls.call(tool, params, received["params"], request.version, context)
                return responses.response(request_id, responses.call_result(result, request.version))
            case mcp.ListToolsRequest():
                listing = (self.shelves or await self._first_shelves())[path].listing(context.caller.scopes)
                return self._results.list_response(request_id, listing, request.version)
            case mcp.InitializeRequest(params=params):
                return responses.response(request_id, responses.initialize_result(params.protocol_version))
            case mcp.DiscoverRequest():
                return responses.response(request_id, self._results.discover)
            case mcp.ListenRequest(params=params):
                wants_tools = bool(params.notifications.tools_list_changed)
                return Stream(path, context.caller, *responses.subscription_messages(request_id, wants_tools))
            case mcp.PingRequest():
                return responses.response(request_id, b"{}")

    async def _first_shelves(self) -> Mapping[str, Shelf]:
        if await self._registry.first_catalog():
            return self.shelves
        problem = "The tool list is not available yet: a Tool Service has not delivered a valid manifest."
        raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"2")])
