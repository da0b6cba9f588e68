"""Serves the pages of `login`, and nothing else, at a publicUrl that is on this machine."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from bundlegate.config.people import PAGES
from bundlegate.config.public_urls import pages_folder
from bundlegate.core.logs import log
from bundlegate.gateway.endpoint.routes import unread_request_error
from bundlegate.gateway.listening import listening
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import ListenError, bind
from bundlegate.net import asgi
from bundlegate.net.hosts import is_loopback, origin_of

_RETRY_SECONDS = 0.5


async def keep_serving_pages(gateway: Gateway) -> None:
    """Runs until it is cancelled. A reload can add `login`, remove it, or change publicUrl."""
    while True:
        url = _url_in_force(gateway)
        if url and (address := _own_address(url)):
            await _serve_at(gateway, url, address)
        else:
            if url:
                log("info", "pages_not_served", url=url)
            await _wait_for_another_url(gateway, url)


def _url_in_force(gateway: Gateway) -> str | None:
    return login.url if (login := gateway.setup.login) else None


def _own_address(url: str) -> tuple[str, int] | None:
    """The gateway does not speak TLS, so an https URL is another program's even on loopback."""
    scheme, host, port = origin_of(url)
    if scheme == "http" and host and port and is_loopback(host):
        return "127.0.0.1" if host == "localhost" else host, port
    return None


async def _wait_for_another_url(gateway: Gateway, url: str | None) -> None:
    while _url_in_force(gateway) == url:
        await gateway.setup.replaced.wait()


async def _serve_at(gateway: Gateway, url: str, address: tuple[str, int]) -> None:
    """Returns when the URL changes. A port that is taken is tried again, since its client may be closed first."""
    app, has_warned = partial(_pages_only, gateway), False
    while _url_in_force(gateway) == url:
        try:
            listener = bind(*address)
        except ListenError as error:
            if not has_warned:
                log("warning", "pages_port_taken", url=url, error=str(error))
            has_warned = True
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        with listener:
            async with listening(gateway, app, listener, has_calls=lambda: False, budget=gateway.budget):
                log("info", "pages_listening", url=url)
                await _wait_for_another_url(gateway, url)


def _pages_only(gateway: Gateway, scope: Any, receive: asgi.Receive, send: asgi.Send) -> Awaitable[None]:
    """Does a router's job: it passes on the pages' paths, and strips a prefix that only publicUrl has.

    None of them can lead to MCP, since a configuration with `login` has no MCP path with a page's name in it.
    """
    if url := _url_in_force(gateway):
        root, path = f"{urlsplit(url).path}/", scope["path"]
        if path.startswith(root) and (page := path.removeprefix(root)).partition("/")[0] in PAGES:
            scope["path"] = f"{pages_folder(gateway.config)}/{page}"
            answering: Awaitable[None] = gateway.app(scope, receive, send)
            return answering
    return asgi.respond(send, 404, unread_request_error(404, "This port serves only the pages. MCP is on stdio."), [])
