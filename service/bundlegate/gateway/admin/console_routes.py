"""Defines the console's routes. An invalid parameter is ignored, so that an old link still leads to a page."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from typing import Any, cast, get_args
from urllib.parse import urlencode

from litestar import Request, Response, get, post
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import HTTPRouteHandler
from litestar.response import Redirect

from bundlegate.gateway.admin import console
from bundlegate.gateway.admin.console import PageRequest, View
from bundlegate.gateway.admin.stored_work import StoredWork
from bundlegate.gateway.admin.tool_pages import Order, Query
from bundlegate.gateway.admin.try_form import MAX_FORM_BYTES, TryForm, may_try
from bundlegate.gateway.replica import Gateway

_Request = Request[Any, Any, Any]
_PARAMETERS = (*Query._fields, "id", "name", "refresh")
_LIVE_SECONDS = 15
_MAX_REFRESH_SECONDS = 3600
_MAX_DIGITS = 9


def console_routes(
    gateway: Gateway, stored_work: StoredWork, rendered: Callable[..., Awaitable[Response[bytes]]]
) -> list[HTTPRouteHandler]:
    try_form = TryForm(gateway)
    style = files("bundlegate.gateway.admin").joinpath("pages/console.css").read_bytes()

    def page_request_of(request: _Request, path: str, refresh_seconds: int = 0) -> PageRequest:
        given = {key: value for key in _PARAMETERS if (value := request.query_params.get(key))}
        seconds = min(_number(given.get("refresh", ""), refresh_seconds), _MAX_REFRESH_SECONDS)
        return PageRequest(path, given, seconds, may_try(gateway.config, request.client.host if request.client else ""))

    async def page(view_of: Callable[..., View], page_request: PageRequest, **given: Any) -> Response[bytes]:
        return await rendered(partial(console.render, partial(view_of, **given), page_request))

    async def tool_list(page_request: PageRequest) -> Response[bytes]:
        given = page_request.parameters
        order = cast(Order, given["sort"] if given.get("sort") in get_args(Order) else "catalogue")
        query = Query(given.get("q", ""), given.get("bundle", ""), order, _number(given.get("page", ""), 1))
        found = await gateway.find_tools(query.q) if query.q.strip() else []
        return await page(console.tools, page_request, query=query, found=found)

    @get("/")
    async def overview(request: _Request) -> Response[bytes]:
        if any(key in request.query_params for key in Query._fields):
            return await tool_list(page_request_of(request, "tools"))
        return await page(console.overview, page_request_of(request, "./", _LIVE_SECONDS))

    @get("/bundles")
    async def bundles(request: _Request) -> Response[bytes]:
        page_request = page_request_of(request, "bundles")
        return await page(console.bundles, page_request, bundle_id=page_request.parameters.get("id"))

    @get("/tools")
    async def tools(request: _Request) -> Response[bytes]:
        page_request = page_request_of(request, "tools")
        if not (name := page_request.parameters.get("name")):
            return await tool_list(page_request)
        # A page that refreshed itself would wipe out what is being typed into its form.
        return await page(console.tool, page_request._replace(refresh_seconds=0), name=name)

    @get("/failures")
    async def failures(request: _Request) -> Response[bytes]:
        return await page(console.failures, page_request_of(request, "failures", _LIVE_SECONDS))

    @get("/guards")
    async def guards(request: _Request) -> Response[bytes]:
        return await page(console.guards, page_request_of(request, "guards"))

    @get("/waiting")
    async def waiting(request: _Request) -> Response[bytes]:
        return await page(console.waiting, page_request_of(request, "waiting"), listing=await stored_work.listing())

    @get("/tokens")
    async def tokens(request: _Request) -> Response[bytes]:
        return await page(console.tokens, page_request_of(request, "tokens"))

    @get("/changes")
    async def changes(request: _Request) -> Response[bytes]:
        return await page(console.changes, page_request_of(request, "changes"))

    @get("/try")
    async def back_to_the_form(request: _Request) -> Redirect:
        """A browser asks for this when the address of a result is opened again."""
        name = request.query_params.get("name")
        return Redirect(f"tools?{urlencode({'name': name})}" if name else "tools", status_code=303)

    @post("/try", request_max_body_size=MAX_FORM_BYTES)
    async def try_tool(request: _Request) -> Response[bytes]:
        # The listener has already refused a foreign Origin, so only a missing one is left to refuse.
        if "origin" not in request.headers or request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise PermissionDeniedException("Only the form on a tool's page may try a tool")
        if not page_request_of(request, "tools").may_try:
            raise PermissionDeniedException("Without auth, a tool can be tried only from loopback or a port forward")
        submission = await try_form.submit(await request.body())
        page_request = PageRequest("tools", {"name": submission.name}, may_try=True)
        return await page(console.tool, page_request, name=submission.name, submission=submission)

    @get("/console.css")
    async def stylesheet() -> Response[bytes]:
        return Response(style, media_type="text/css")

    return [
        overview,
        bundles,
        tools,
        guards,
        waiting,
        tokens,
        failures,
        changes,
        back_to_the_form,
        try_tool,
        stylesheet,
    ]


def _number(text: str, default: int) -> int:
    return int(text[:_MAX_DIGITS]) if text.isdecimal() else default
