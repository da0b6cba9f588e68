"""Answers one well-formed MCP request."""

from typing import Any, NamedTuple

from bundlegate.calls.control import CallControl
from bundlegate.calls.pipeline import Context, Pipeline
from bundlegate.catalog.listings import Audience
from bundlegate.catalog.snapshot import Catalog
from bundlegate.endpoint.cancellations import Cancellations, call_key
from bundlegate.endpoint.pending_reply import PendingReply, WaitingReplies
from bundlegate.endpoint.streams import Stream
from bundlegate.net.asgi import Pieces, bytes_held_while_writing
from bundlegate.net.connection import Connection
from bundlegate.payloads import Payload
from bundlegate.protocol import responses, versions
from bundlegate.protocol.errors import REFUSED, RpcError
from bundlegate.protocol.requests import Request, progress_token_of
from bundlegate.registry.refresh import Registry
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.config_schema import Auth, Config


class Exchange(NamedTuple):
    """One POST, as its messages see it."""

    context: Context
    connection: Connection
    client_host: str | None
    reply: PendingReply


class Methods:
    def __init__(self, config: Config, registry: Registry, pipeline: Pipeline) -> None:
        self.budget = pipeline.budget
        self.waiting_replies = WaitingReplies()
        self._registry = registry
        self._pipeline = pipeline
        self._cancellations = Cancellations()
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    async def answer(self, request: Request, payload: Payload, request_id: Any, exchange: Exchange) -> Pieces | Stream:
        """No pieces are no response."""
        context = exchange.context
        match request.message:
            case mcp.CallToolRequest() as message:
                result = await self._call(message, payload, request.version, exchange)
                return responses.response(request_id, result) if result else []
            case mcp.ListToolsRequest():
                catalog = self._registry.states.catalog or await self._first_catalog()
                audience = Audience(context.resource.path, context.caller.scopes, request.version == versions.STATELESS)
                listing = catalog.listings.pieces(audience)
                context.account.take(bytes_held_while_writing(listing))
                return self._results.list_response(request_id, listing, request.version)
            case mcp.InitializeRequest(params=params):
                return responses.response(request_id, responses.initialize_result(params.protocol_version))
            case mcp.DiscoverRequest():
                return responses.response(request_id, self._results.discover)
            case mcp.ListenRequest(params=params):
                messages = responses.subscription_messages(request_id, bool(params.notifications.tools_list_changed))
                return Stream(context.resource.path, context.caller, *messages)
            case mcp.PingRequest():
                return responses.response(request_id, b"{}")
            case mcp.CancelledNotification(params=params):
                self._cancellations.cancel(call_key(context, exchange.client_host, params.request_id))
                return []

    async def _call(
        self, message: mcp.CallToolRequest, payload: Payload, version: str, exchange: Exchange
    ) -> bytes | None:
        context, connection, client_host, reply = exchange
        path, name = context.resource.path, message.params.name
        # No name holds the catalog, or a slow call would keep all of an old one alive.
        tool = (self._registry.states.catalog or await self._first_catalog()).find(path, name)
        if tool is None:  # another replica may have listed it already
            tool = (await self._registry.catalog_after_looking_for(name)).find(path, name)
        token = progress_token_of(payload.value["params"])
        control = CallControl(None if token is None else reply.progress_reporter(token))
        key = None
        if version == versions.STATELESS:
            connection.when_hung_up(control.cancel)
        else:
            self._cancellations.add(key := call_key(context, client_host, message.id), control)
        self.waiting_replies.add(reply)
        try:
            outcome, result = await self._pipeline.call(tool, payload, version, context, control)
        finally:
            if key:
                self._cancellations.remove(key, control)
        if outcome == "cancelled" and reply.can_be_events:
            reply.begin()  # a stream can end without a response, as MCP asks, and a JSON reply cannot
            return None
        return result

    async def _first_catalog(self) -> Catalog:
        if catalog := await self._registry.first_catalog():
            return catalog
        problem = "The tool list is not available yet: a bundle has not delivered a valid manifest."
        raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"2")])
