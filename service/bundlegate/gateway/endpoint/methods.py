"""Answers one well-formed MCP request."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bundlegate.catalog.listings import Audience, Listings
from bundlegate.catalog.offers import Offers
from bundlegate.catalog.policy import PlacedTool
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.jsontext import shown
from bundlegate.core.payloads import Payload
from bundlegate.gateway.calls.pipeline import Context, Pipeline
from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.gateway.endpoint.calling import Calling, Exchange
from bundlegate.gateway.endpoint.cancellations import call_key
from bundlegate.gateway.endpoint.streams import ALL_LISTS, Stream
from bundlegate.gateway.registry.refresh import Registry
from bundlegate.net.asgi import Pieces, bytes_held_while_writing
from bundlegate.protocol import meta_keys, responses, versions
from bundlegate.protocol.errors import INVALID_PARAMS, INVALID_REQUEST, REFUSED, RESOURCE_NOT_FOUND, RpcError
from bundlegate.protocol.requests import ABILITIES, Request, not_served
from bundlegate.sources.interface import RelayingSource
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.config_schema import Auth, Config

if TYPE_CHECKING:
    from bundlegate.gateway.endpoint.searching import Searching

_NO_OFFERS = Offers(())
_LISTS = {
    "prompts/list": ("prompt", b"prompts"),
    "resources/list": ("resource", b"resources"),
    "resources/templates/list": ("template", b"resourceTemplates"),
}
_MAX_ECHOED_URI = 2000


class Methods:
    door: AccessCheck
    """The one in force, which the endpoint sets."""

    def __init__(
        self, config: Config, registry: Registry, pipeline: Pipeline, relaying: Mapping[str, RelayingSource]
    ) -> None:
        self.budget = pipeline.budget
        self.calling = Calling(pipeline, relaying, self._may_read)
        self.searching: Searching | None = None
        self._registry = registry
        self.configure(config, pipeline, relaying)

    def configure(self, config: Config, pipeline: Pipeline, relaying: Mapping[str, RelayingSource]) -> None:
        self.calling.configure(pipeline, relaying)
        self.keeps_sessions = bool(relaying)
        self._relaying = relaying
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    def may_have(self, ability: str) -> bool:
        catalog = self._registry.states.catalog
        return ability in catalog.offers.abilities if catalog else self.keeps_sessions

    async def answer(self, request: Request, payload: Payload, request_id: Any, exchange: Exchange) -> Pieces | Stream:
        """No pieces are no response."""
        context, version = exchange.context, request.version
        result: bytes | None = None
        match request.message:
            case mcp.CallToolRequest(params=params):
                path, name = context.resource.path, params.name
                if (searching := self.searching) and searching.has(path, name):
                    if self._registry.states.catalog is None:
                        await self._first_catalog(context)
                    door, step = self.door, await searching.answer(name, payload, version, exchange)
                    if isinstance(step, bytes):
                        await self._catalog_after_waiting(context, door)
                        return responses.response(request_id, step)
                    name, payload, exchange = step
                    context = exchange.context
                # No name holds the catalog, or a slow call would keep all of an old one alive.
                tool = (self._registry.states.catalog or await self._first_catalog(context)).find(path, name)
                if tool is None:  # another replica may have listed it already
                    door = self.door
                    await self._registry.catalog_after_looking_for(name)
                    tool = (await self._catalog_after_waiting(context, door)).find(path, name)
                result = await self.calling.call(tool, payload, version, exchange)
            case mcp.ListToolsRequest():
                catalog = self._registry.states.catalog or await self._first_catalog(context)
                return self._list(b"tools", catalog.listings, request_id, version, context)
            case mcp.InitializeRequest(params=hello):
                result = responses.initialize_result(
                    hello.protocol_version, *await self._introduction(version, context)
                )
            case mcp.DiscoverRequest():
                result = self._results.discover(*await self._introduction(version, context))
            case mcp.ListenRequest(params=listening):
                return await self._listen(listening.notifications, payload, request_id, exchange)
            case mcp.PingRequest():
                result = b"{}"
            case mcp.CancelledNotification(params=cancelled):
                self.calling.cancellations.cancel(call_key(context, exchange.client_host, cancelled.request_id))
            case mcp.RootsChangedNotification():
                for source in self._relaying.values():
                    source.roots_changed(exchange.client)
            case mcp.ClientResponse(id=answered):
                member = "result" if "result" in payload.value else "error"
                self.calling.clients.answered(exchange.client, answered, {member: payload.take_all_spelt()[member]})
            case _:
                return await self._of_servers(request, payload, request_id, exchange)
        return responses.response(request_id, result) if result else []

    async def _of_servers(self, request: Request, payload: Payload, request_id: Any, exchange: Exchange) -> Pieces:
        """The methods that only a bundle of an MCP server brings."""
        offers, method, version = await self._offers(exchange.context), payload.value["method"], request.version
        if ABILITIES[method] not in offers.abilities:
            raise not_served(method, version)
        if method in _LISTS:
            kind, member = _LISTS[method]
            return self._list(member, offers.listings[kind], request_id, version, exchange.context)
        if isinstance(request.message, mcp.SetLevelRequest):
            self.calling.clients.set_log_level(exchange.client, request.message.params.level)
            return responses.response(request_id, b"{}")
        placed = _target(offers, method, payload.value["params"], version, exchange.context.resource.path)
        if offers.can(placed.tool.bundle_id, ABILITIES[method]):
            del offers  # a slow request must not keep old lists alive
            result = await self.calling.call(placed, payload, version, exchange)
        elif method == "completion/complete":
            result = responses.relayed_result({"completion": {"values": []}}, method, version)
        else:
            raise RpcError(200, INVALID_PARAMS, "The server of this resource takes no subscriptions.")
        return responses.response(request_id, result) if result else []

    def _list(self, member: bytes, listings: Listings, request_id: Any, version: str, context: Context) -> Pieces:
        listing = listings.pieces(_audience(version, context))
        context.account.take(bytes_held_while_writing(listing))
        return self._results.list_response(request_id, member, listing, version)

    async def _introduction(self, version: str, context: Context) -> tuple[dict[str, Any], str]:
        offers = await self._offers(context)
        return offers.capabilities(), offers.instructions(_audience(version, context))

    async def _listen(
        self, wanted: mcp.SubscriptionFilter, payload: Payload, request_id: Any, exchange: Exchange
    ) -> Stream:
        offers, context = await self._offers(exchange.context), exchange.context
        asked = wanted.model_dump(by_alias=True)
        lists = [
            what for what in sorted(ALL_LISTS) if asked[f"{what}ListChanged"] and what in ("tools", *offers.abilities)
        ]
        stream = Stream(context.resource.path, context.caller, frozenset(lists), {meta_keys.SUBSCRIPTION: request_id})

        async def subscribed(uri: str) -> str | None:
            placed = offers.resource(stream.path, uri)
            if placed is None or not offers.can(placed.tool.bundle_id, "subscribe"):
                return None
            try:
                await self.calling.subscribe(placed, uri, stream, payload, exchange)
            except RpcError:
                return None  # the acknowledgement says so, by leaving it out
            return uri

        honoured: dict[str, Any] = {f"{what}ListChanged": True for what in lists}
        uris = await asyncio.gather(*map(subscribed, dict.fromkeys(wanted.resource_subscriptions or ())))
        if uris := [uri for uri in uris if uri is not None]:
            honoured["resourceSubscriptions"] = uris
        stream.opening, stream.closing = responses.subscription_messages(request_id, honoured)
        return stream

    def get_stream(self, exchange: Exchange) -> Stream:
        stream = Stream(exchange.context.resource.path, exchange.context.caller, ALL_LISTS)
        self.calling.clients.add_stream(exchange.client, stream)  # a reload may bring the first MCP server
        for source in self._relaying.values():
            source.stream_opened(exchange.client)
        return stream

    def _may_read(self, stream: Stream, uri: str) -> bool:
        catalog = self._registry.states.catalog
        placed = catalog.offers.resource(stream.path, uri) if catalog else None
        return bool(placed and not placed.placement.is_closed and placed.placement.scopes <= stream.caller.scopes)

    def end_session(self, exchange: Exchange) -> None:
        if exchange.client.session is None:
            raise RpcError(400, INVALID_REQUEST, "DELETE needs the Mcp-Session-Id of the session to end.")
        self.calling.clients.end(exchange.client, exchange.context.resource.path)
        for source in self._relaying.values():
            source.end_sessions(exchange.client)

    def require_live_session(self, exchange: Exchange) -> None:
        if (ended := self.calling.clients.ended) and exchange.client in ended:
            raise RpcError(404, REFUSED, "This session has been ended. Start another with initialize.")

    async def _offers(self, context: Context) -> Offers:
        """Without an MCP server there is no need to wait for the first list."""
        if not self._relaying:
            return _NO_OFFERS
        return (self._registry.states.catalog or await self._first_catalog(context)).offers

    async def admit_again(self, context: Context) -> None:
        """For a request that a reload has overtaken. Raises RpcError or RefusedRequestError."""
        door = None
        while door is not self.door:
            door = self.door
            door.check(context.headers)
            context.resource = door.resource(context.resource.path)
            context.caller = await door.caller(context.headers, context.resource)

    async def _catalog_after_waiting(self, context: Context, admitted_by: AccessCheck) -> Catalog:
        """An old token must not meet a new catalog, since together they may give what neither configuration does."""
        if admitted_by is not self.door:
            await self.admit_again(context)
        assert self._registry.states.catalog
        return self._registry.states.catalog

    async def _first_catalog(self, context: Context) -> Catalog:
        door = self.door
        if await self._registry.first_catalog():
            return await self._catalog_after_waiting(context, door)
        problem = "The tool list is not available yet: a bundle has not delivered a valid manifest."
        raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"2")])


def _audience(version: str, context: Context) -> Audience:
    return Audience(context.resource.path, context.caller.scopes, version == versions.STATELESS)


def _target(offers: Offers, method: str, params: dict[str, Any], version: str, path: str) -> PlacedTool:
    is_completion = method == "completion/complete"
    named = params["ref"] if is_completion else params
    if method == "prompts/get" or (is_completion and named["type"] == "ref/prompt"):
        if placed := offers.prompt(path, named["name"]):
            return placed
        raise RpcError(200, INVALID_PARAMS, f"Unknown prompt: {shown(named['name'])}.")
    if placed := (offers.template if is_completion else offers.resource)(path, uri := named["uri"]):
        return placed
    code = INVALID_PARAMS if version == versions.STATELESS or is_completion else RESOURCE_NOT_FOUND
    raise RpcError(200, code, f"Resource not found: {shown(uri)}.", data={"uri": uri[:_MAX_ECHOED_URI]})
