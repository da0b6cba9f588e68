"""Answers one well-formed MCP request."""

import asyncio
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bundlegate.catalog.listings import Audience, Listings
from bundlegate.catalog.offers import MAX_URI_LENGTH, Offers
from bundlegate.catalog.policy import PlacedTool
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.jsontext import shown
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.pipeline import Context, Pipeline
from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.gateway.endpoint.calling import Calling, Exchange
from bundlegate.gateway.endpoint.streams import ALL_LISTS, Stream
from bundlegate.gateway.registry.refresh import Registry
from bundlegate.net.asgi import Pieces, bytes_held_while_writing
from bundlegate.protocol import meta_keys, requests, responses, versions
from bundlegate.protocol.errors import INVALID_PARAMS, INVALID_REQUEST, REFUSED, RESOURCE_NOT_FOUND, RpcError
from bundlegate.protocol.requests import ABILITIES, Request, not_served
from bundlegate.protocol.results import Result
from bundlegate.sources.interface import RelayingSource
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
    access: AccessCheck
    """The one in force, which the endpoint sets."""

    def __init__(
        self, config: Config, registry: Registry, pipeline: Pipeline, relaying: Mapping[str, RelayingSource]
    ) -> None:
        self.budget = pipeline.budget
        self.calling = Calling(pipeline, self._may_read)
        self.searching: Searching | None = None
        self._registry = registry
        self._relaying = relaying
        self.configure(config, pipeline, relaying)

    def configure(self, config: Config, pipeline: Pipeline, relaying: Mapping[str, RelayingSource]) -> None:
        """`relaying` has the sources that keep sessions for callers, by the ids of their bundles."""
        for bundle_id, source in relaying.items():
            if (earlier := self._relaying.get(bundle_id, source)) is not source:
                source.take_over_from(earlier)
        self.calling.pipeline, self._relaying, self.keeps_sessions = pipeline, relaying, bool(relaying)
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    @property
    def abilities(self) -> Collection[str]:
        """What the bundles' MCP servers have beside tools. Before the first list, they may have anything."""
        catalog = self._registry.states.catalog
        return catalog.offers.abilities if catalog else list(ABILITIES.values()) if self.keeps_sessions else ()

    async def call_tool(self, request: Request, exchange: Exchange) -> Pieces:
        """No pieces mean that there is no response."""
        path, name, states = exchange.resource.path, request.params["name"], self._registry.states
        if states.catalog is None:
            await self._first_catalog(exchange)
        if self.searching and self.searching.has(path, name):
            access, result = self.access, await self.searching.answer(request, exchange)
            await self._catalog_after_waiting(exchange, access)
            if result:
                return responses.response(request.id, *result.pieces(request.version))
            name = request.params["name"]
        # No variable holds the catalog, or a slow call would keep all of an old one alive.
        if (tool := states.catalog.find(path, name) if states.catalog else None) is None:
            access = self.access  # another replica may have listed the tool already
            await self._registry.catalog_after_looking_for(name)
            tool = (await self._catalog_after_waiting(exchange, access)).find(path, name)
        pieces = await self.calling.call(tool, request, exchange)
        return responses.response(request.id, *pieces) if pieces else []

    async def answer(self, request: Request, exchange: Exchange) -> Pieces | Stream:
        """For every method but tools/call. No pieces mean that there is no response."""
        version, params = request.version, request.params
        result: bytes | None = None
        match request.method:
            case "tools/list":
                catalog = self._registry.states.catalog or await self._first_catalog(exchange)
                return self._list(b"tools", catalog.listings, request, exchange)
            case "initialize":
                introduction = await self._introduction(version, exchange)
                result = responses.initialize_result(params["protocolVersion"], *introduction)
            case "server/discover":
                result = self._results.discover(*await self._introduction(version, exchange))
            case "subscriptions/listen":
                return await self._listen(request, exchange)
            case "ping":
                result = b"{}"
            case "notifications/cancelled":
                self.calling.cancel(params["requestId"], exchange)
            case "notifications/roots/list_changed":
                for source in self._relaying.values():
                    source.roots_changed(exchange.client)
            case requests.RESPONSE:
                self.calling.clients.answered(exchange.client, request.id, params)
            case _:
                return await self._of_servers(request, exchange)
        return responses.response(request.id, result) if result else []

    async def _of_servers(self, request: Request, exchange: Exchange) -> Pieces:
        """For the methods that only a bundle of an MCP server brings."""
        offers, method, version = await self._offers(exchange), request.method, request.version
        if ABILITIES[method] not in offers.abilities:
            raise not_served(method, version)
        if method in _LISTS:
            kind, member = _LISTS[method]
            return self._list(member, offers.listings[kind], request, exchange)
        if method == "logging/setLevel":
            self.calling.clients.set_log_level(exchange.client, request.params["level"])
            return responses.response(request.id, b"{}")
        placed = _target(offers, method, request.params, version, exchange.resource.path)
        if offers.can(placed.tool.bundle_id, ABILITIES[method]):
            del offers  # a slow request must not keep old lists alive
            pieces = await self.calling.call(placed, request, exchange)
        elif method == "completion/complete":
            pieces = Result("ok", members=b'"completion":{"values":[]}').pieces(version)
        else:
            raise RpcError(200, INVALID_PARAMS, "The server of this resource takes no subscriptions.")
        return responses.response(request.id, *pieces) if pieces else []

    def _list(self, member: bytes, listings: Listings, request: Request, context: Context) -> Pieces:
        listing = listings.pieces(_audience(request.version, context))
        context.account.take(bytes_held_while_writing(listing))
        return self._results.list_response(request.id, member, listing, request.version)

    async def _introduction(self, version: str, context: Context) -> tuple[dict[str, Any], str]:
        offers = await self._offers(context)
        return offers.capabilities(), offers.instructions(_audience(version, context))

    async def _listen(self, request: Request, exchange: Exchange) -> Stream:
        offers, asked = await self._offers(exchange), request.params["notifications"]
        known = (what for what in sorted(ALL_LISTS) if what in ("tools", *offers.abilities))
        lists = [what for what in known if asked.get(f"{what}ListChanged")]
        stream = Stream(exchange.resource.path, exchange.caller, frozenset(lists), {meta_keys.SUBSCRIPTION: request.id})
        exchange.subscriber = stream

        async def subscribed(uri: str) -> str | None:
            placed = offers.resource(stream.path, uri)
            if placed is None or not offers.can(placed.tool.bundle_id, "subscribe"):
                return None
            own = replace(request, method="resources/subscribe", params={"uri": uri, "_meta": request.params["_meta"]})
            try:
                await self.calling.pipeline.call(placed, own, exchange, CallControl())
            except RpcError:
                return None  # the acknowledgement says so, by leaving it out
            return uri

        honoured: dict[str, Any] = {f"{what}ListChanged": True for what in lists}
        uris = await asyncio.gather(*map(subscribed, dict.fromkeys(asked.get("resourceSubscriptions") or ())))
        if uris := [uri for uri in uris if uri is not None]:
            honoured["resourceSubscriptions"] = uris
        stream.opening, stream.closing = responses.subscription_messages(request.id, honoured)
        return stream

    def get_stream(self, exchange: Exchange) -> Stream:
        stream = Stream(exchange.resource.path, exchange.caller, ALL_LISTS)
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
        self.calling.clients.end(exchange.client, exchange.resource.path)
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
        access = None
        while access is not self.access:
            access = self.access
            access.check(context.headers)
            context.resource = access.resource(context.resource.path)
            context.caller = await access.caller(context.headers, context.resource)

    async def _catalog_after_waiting(self, context: Context, admitted_by: AccessCheck) -> Catalog:
        """An old token must not meet a new catalog, since together they may give what neither configuration does."""
        if admitted_by is not self.access:
            await self.admit_again(context)
        assert self._registry.states.catalog
        return self._registry.states.catalog

    async def _first_catalog(self, context: Context) -> Catalog:
        access = self.access
        if await self._registry.first_catalog():
            return await self._catalog_after_waiting(context, access)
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
    if len(uri) > MAX_URI_LENGTH:
        raise RpcError(200, INVALID_PARAMS, f"The URI is longer than {MAX_URI_LENGTH} characters, which is the limit.")
    code = INVALID_PARAMS if version == versions.STATELESS or is_completion else RESOURCE_NOT_FOUND
    raise RpcError(200, code, f"Resource not found: {shown(uri)}.", data={"uri": uri[:_MAX_ECHOED_URI]})
