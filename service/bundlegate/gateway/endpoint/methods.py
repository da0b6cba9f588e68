"""Answers one well-formed MCP request."""

import asyncio
from collections.abc import Awaitable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bundlegate.catalog.listings import Audience, Listings
from bundlegate.catalog.offers import MAX_URI_LENGTH, Offers
from bundlegate.catalog.policy import PlacedTool
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.jsontext import shown
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.calls.pipeline import Pipeline
from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.gateway.endpoint.calling import Calling, Exchange
from bundlegate.gateway.endpoint.clients import flags_in
from bundlegate.gateway.endpoint.given_links import holder_of
from bundlegate.gateway.endpoint.streams import ALL_LISTS, Stream
from bundlegate.gateway.registry.refresh import Registry
from bundlegate.net.asgi import Headers, Pieces, bytes_held_while_writing
from bundlegate.protocol import meta_keys, requests, responses, versions
from bundlegate.protocol.callers import Caller
from bundlegate.protocol.capabilities import APPS, TASKS_EXTENSION, flags_of
from bundlegate.protocol.errors import INVALID_PARAMS, INVALID_REQUEST, REFUSED, RESOURCE_NOT_FOUND, RpcError
from bundlegate.protocol.requests import ABILITIES, Request, not_served
from bundlegate.protocol.results import Result
from bundlegate.sources.interface import RelayingSource
from bundlegate.sources.peers import ClientKey
from bundlegate_contract.config_schema import Auth, Config

if TYPE_CHECKING:
    from bundlegate.gateway.endpoint.own_tools import OwnTools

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
        self.own_tools: OwnTools | None = None
        self._registry = registry
        self._relaying = relaying
        self.configure(config, pipeline, relaying)

    def configure(self, config: Config, pipeline: Pipeline, relaying: Mapping[str, RelayingSource]) -> None:
        """`relaying` has the sources that keep sessions for callers, by the ids of their bundles."""
        for bundle_id, source in relaying.items():
            if (earlier := self._relaying.get(bundle_id, source)) is not source:
                source.take_over_from(earlier)
        self.calling.pipeline, self._relaying, self.keeps_sessions = pipeline, relaying, bool(relaying)
        self._servers = [bundle for bundle in config.bundles if bundle.id in relaying]
        self._private_results = responses.CacheableResults(config.refresh_interval_millis, private=True)
        # A shared cache must not hand a list that needed a token to someone without one.
        self._results = responses.CacheableResults(
            config.refresh_interval_millis, private=isinstance(config.auth, Auth)
        )

    @property
    def abilities(self) -> Collection[str]:
        """What the bundles' MCP servers have beside tools. Before the first list, they may have anything."""
        if (catalog := self._registry.states.catalog) is None:
            return list(ABILITIES.values()) if self.keeps_sessions else ()
        abilities = catalog.offers.abilities  # A server that lists no resources may still give links to some.
        return abilities | {"resources"} if "resources" not in abilities and self.calling.links else abilities

    def call_tool(self, request: Request, exchange: Exchange) -> Awaitable[Pieces]:
        """No pieces mean that there is no response."""
        tracing, work = self.calling.pipeline.tracing, self._call_tool(request, exchange)
        return tracing.traced(request, exchange.headers, work) if tracing else work

    def answer(self, request: Request, exchange: Exchange) -> Awaitable[Pieces | Stream]:
        """For every method but tools/call. No pieces mean that there is no response."""
        tracing, work = self.calling.pipeline.tracing, self._answer(request, exchange)
        return (
            tracing.traced(request, exchange.headers, work) if tracing and request.method != requests.RESPONSE else work
        )

    async def _call_tool(self, request: Request, exchange: Exchange) -> Pieces:
        path, name, states = exchange.resource.path, request.params["name"], self._registry.states
        if states.catalog is None:
            await self._first_catalog(exchange)
        if is_by_model := bool(self.own_tools and self.own_tools.has(path, name)):
            assert self.own_tools
            access, result = self.access, await self.own_tools.answer(request, exchange)
            await self._catalog_after_waiting(exchange, access)
            if result:
                if span := self.calling.pipeline.tracing and self.calling.pipeline.tracing.current():
                    span.note_own_tool(name, result.outcome)
                return responses.response(request.id, *result.pieces(request.version))
            name = request.params["name"]
        # No variable holds the catalog, or a slow call would keep all of an old one alive.
        tool = states.catalog.find(path, name) if states.catalog else None
        if tool is None and (is_by_model or (tool := self._tool_of_app(request, exchange)) is None):
            access = self.access  # another replica may have listed the tool already
            await self._registry.catalog_after_looking_for(name)
            tool = (await self._catalog_after_waiting(exchange, access)).find(path, name)
        if is_by_model and tool and states.catalog and tool.tool.name in states.catalog.offers.app_only:
            tool = None
        pieces = await self.calling.call(tool, request, exchange)
        return responses.response(request.id, *pieces) if pieces else []

    def _tool_of_app(self, request: Request, exchange: Exchange) -> PlacedTool | None:
        """A host does not say which app calls, so a name that two servers with apps have could be meant for either."""
        catalog, name = self._registry.states.catalog, request.params["name"]
        found = catalog.of_apps(name, _audience(request, exchange)) if catalog else {}
        if len(found) > 1 and any(found.values()):
            problem = f"Several servers with apps have a tool {shown(name)}, so it was not called."
            raise RpcError(200, INVALID_PARAMS, f"{problem} Use its listed name, or a view that has only one of them.")
        return next(iter(found.values()), None)

    async def _answer(self, request: Request, exchange: Exchange) -> Pieces | Stream:
        params = request.params
        result: bytes | None = None
        match request.method:
            case "tools/list":
                catalog = self._registry.states.catalog or await self._first_catalog(exchange)
                return self._list(b"tools", catalog.listings, request, exchange)
            case "initialize":
                introduction = await self._introduction(request, exchange)
                result = responses.initialize_result(params["protocolVersion"], *introduction)
            case "server/discover":
                capabilities, instructions = await self._introduction(request, exchange)
                capabilities.setdefault("extensions", {})[TASKS_EXTENSION] = {}
                result = self._results.discover(capabilities, instructions)
            case "tasks/get" | "tasks/update" | "tasks/cancel":
                from bundlegate.gateway.endpoint import tasks

                if self._registry.states.catalog is None:
                    await self._first_catalog(exchange)
                current = partial(self._catalog_after_waiting, exchange, self.access)
                return responses.response(request.id, *await tasks.answer(request, exchange, self.calling, current))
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
                await self.calling.clients.answered(exchange.client, request.id, params)
            case _:
                return await self._of_servers(request, exchange)
        return responses.response(request.id, result) if result else []

    async def _of_servers(self, request: Request, exchange: Exchange) -> Pieces:
        """For the methods that only a bundle of an MCP server brings."""
        offers, method, version = await self._offers(exchange), request.method, request.version
        is_read, reader = method == "resources/read", (exchange.client, exchange.caller, exchange.headers)
        if ABILITIES[method] not in offers.abilities and not (
            is_read and self._resource(offers, exchange.resource.path, request.params["uri"], *reader)
        ):
            raise not_served(method, version)
        if method in _LISTS:
            kind, member = _LISTS[method]
            return self._list(member, offers.listings[kind], request, exchange)
        if method == "logging/setLevel":
            self.calling.clients.set_log_level(exchange.client, request.params["level"])
            return responses.response(request.id, b"{}")
        placed = self._target(offers, request, exchange)
        if is_read or offers.can(placed.tool.bundle_id, ABILITIES[method]):
            del offers  # a slow request must not keep old lists alive
            pieces = await self.calling.call(placed, request, exchange)
        elif method == "completion/complete":
            pieces = Result("ok", members=b'"completion":{"values":[]}').pieces(version)
        else:
            raise RpcError(200, INVALID_PARAMS, "The server of this resource takes no subscriptions.")
        return responses.response(request.id, *pieces) if pieces else []

    def _list(self, member: bytes, listings: Listings, request: Request, context: Context) -> Pieces:
        listing = listings.pieces(_audience(request, context))
        context.account.take(bytes_held_while_writing(listing))
        # Whether a tool for apps is listed depends on the client, so no shared cache may keep such a list.
        results = self._private_results if member == b"tools" and "apps" in self.abilities else self._results
        return results.list_response(request.id, member, listing, request.version)

    async def _introduction(self, request: Request, context: Context) -> tuple[dict[str, Any], str]:
        offers = await self._offers(context)
        return offers.capabilities(), offers.instructions(_audience(request, context))

    async def _listen(self, request: Request, exchange: Exchange) -> Stream:
        offers, asked = await self._offers(exchange), request.params["notifications"]
        known = (what for what in sorted(ALL_LISTS) if what in ("tools", *offers.abilities))
        lists = [what for what in known if asked.get(f"{what}ListChanged")]
        stream = Stream(exchange.resource.path, exchange.caller, frozenset(lists), {meta_keys.SUBSCRIPTION: request.id})
        stream.client, stream.request_headers = exchange.client, exchange.headers
        stream.has_apps, exchange.subscriber = _audience(request, exchange).has_apps, stream

        async def subscribed(uri: str) -> str | None:
            placed = self._resource(offers, stream.path, uri, stream.client, stream.caller, stream.request_headers)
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
        stream = Stream(exchange.resource.path, exchange.caller, ALL_LISTS, client=exchange.client)
        stream.has_apps = bool(flags_in(stream.client.session) & APPS)
        self.calling.clients.add_stream(exchange.client, stream)  # a reload may bring the first MCP server
        for source in self._relaying.values():
            source.stream_opened(exchange.client)
        return stream

    def _may_read(self, stream: Stream, uri: str) -> bool:
        catalog = self._registry.states.catalog
        reader = stream.client, stream.caller, stream.request_headers
        placed = self._resource(catalog.offers, stream.path, uri, *reader) if catalog else None
        return bool(placed and not placed.placement.is_closed and placed.placement.scopes <= stream.caller.scopes)

    def _resource(
        self, offers: Offers, path: str, uri: str, client: ClientKey, caller: Caller, headers: Headers
    ) -> PlacedTool | None:
        holders = (holder_of(client, caller, headers, bundle) for bundle in self._servers)
        if link := self.calling.links.find(client.caller, holders, uri):
            return offers.linked(path, uri, link, self._registry.states.policy)
        return offers.resource(path, uri)

    def _target(self, offers: Offers, request: Request, exchange: Exchange) -> PlacedTool:
        is_completion, path = request.method == "completion/complete", exchange.resource.path
        named = request.params["ref"] if is_completion else request.params
        if request.method == "prompts/get" or (is_completion and named["type"] == "ref/prompt"):
            if placed := offers.prompt(path, named["name"]):
                return placed
            raise RpcError(200, INVALID_PARAMS, f"Unknown prompt: {shown(named['name'])}.")
        uri, reader = named["uri"], (exchange.client, exchange.caller, exchange.headers)
        if placed := offers.template(path, uri) if is_completion else self._resource(offers, path, uri, *reader):
            return placed
        if len(uri) > MAX_URI_LENGTH:
            problem = f"The URI is longer than {MAX_URI_LENGTH} characters, which is the limit."
            raise RpcError(200, INVALID_PARAMS, problem)
        code = INVALID_PARAMS if request.version == versions.STATELESS or is_completion else RESOURCE_NOT_FOUND
        raise RpcError(200, code, f"Resource not found: {shown(uri)}.", data={"uri": uri[:_MAX_ECHOED_URI]})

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


def _audience(request: Request, context: Context) -> Audience:
    if is_stateless := request.version == versions.STATELESS:
        flags = flags_of(request.params["_meta"][meta_keys.CAPABILITIES])
    else:
        flags = flags_in(context.headers.get(b"mcp-session-id"))
    return Audience(context.resource.path, context.caller.scopes, is_stateless, bool(flags & APPS))
