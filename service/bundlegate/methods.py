"""Answers one well-formed MCP request."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from bundlegate import jsontext
from bundlegate.catalog import Catalog
from bundlegate.forwarding import Forwarder, request_id_of
from bundlegate.gate import Caller
from bundlegate.logs import log
from bundlegate.protocol import responses, versions
from bundlegate.protocol.errors import INVALID_PARAMS, REFUSED, RpcError
from bundlegate.protocol.headers import Headers, check_param_headers
from bundlegate.protocol.requests import Request
from bundlegate.registry import Registry
from bundlegate.replies import Result, failure
from bundlegate.streams import Stream
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.config_schema import Auth, Config


class Context(NamedTuple):
    """What the messages of one HTTP request have in common."""

    headers: Headers
    caller: Caller


class Methods:
    def __init__(self, config: Config, registry: Registry, forwarders: Mapping[str, Forwarder]) -> None:
        self._registry = registry
        self._forwarders = forwarders
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    async def answer(self, request: Request, received: dict[str, Any], context: Context) -> bytes | Stream:
        """`received` is the message with its numbers as they were spelt."""
        request_id = received["id"]
        match request.message:
            case mcp.CallToolRequest(params=params):
                result = await self._call(params, received, request.version, context)
                return responses.response(request_id, responses.call_result(result, request.version))
            case mcp.ListToolsRequest():
                catalog = self._registry.ledger.catalog or await self._first_catalog()
                return self._results.list_response(request_id, catalog.listing, request.version)
            case mcp.InitializeRequest(params=params):
                return responses.response(request_id, responses.initialize_result(params.protocol_version))
            case mcp.DiscoverRequest():
                return responses.response(request_id, self._results.discover)
            case mcp.ListenRequest(params=params):
                wants_tools = bool(params.notifications.tools_list_changed)
                return Stream(*responses.subscription_messages(request_id, wants_tools))
            case mcp.PingRequest():
                return responses.response(request_id, b"{}")

    async def _first_catalog(self) -> Catalog:
        if catalog := await self._registry.first_catalog():
            return catalog
        problem = "The tool list is not available yet: a Tool Service has not delivered a valid manifest."
        raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"2")])

    async def _call(
        self, params: mcp.CallToolParams, received: dict[str, Any], version: str, context: Context
    ) -> Result:
        # No name holds the catalog, or a slow call would keep all of an old one alive.
        tool = (self._registry.ledger.catalog or await self._first_catalog()).tools.get(params.name)
        started = time.perf_counter()
        if tool is None:
            raise RpcError(200, INVALID_PARAMS, f"Unknown tool: {jsontext.shown(params.name)}.")
        arguments = params.arguments or {}
        if tool.header_params and version == versions.STATELESS:
            check_param_headers(context.headers, tool, arguments)
        request_id = request_id_of(context.headers)
        if mismatch := tool.arguments.mismatch(arguments):
            result = failure("invalid_arguments", f"Invalid arguments, so the tool was not called:\n{mismatch}")
        else:
            forwarder = self._forwarders[tool.bundle_id]
            body = jsontext.encode(received["params"].get("arguments") or {})
            result = await forwarder.call(tool, body, forwarder.headers_for(context.headers, request_id), request_id)
        log(
            "info",
            "tool_call",
            caller=context.caller.subject,
            bundle=tool.bundle_id,
            tool=tool.name,
            version=tool.version,
            outcome=result.outcome,
            durationMillis=round((time.perf_counter() - started) * 1000, 1),
            requestId=request_id,
        )
        return result
