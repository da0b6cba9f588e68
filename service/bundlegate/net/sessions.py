"""An aiohttp session that keeps callers apart, and sends no request a second time by itself."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from bundlegate.net.failures import NoConnectionError, dropped

on_connected: ContextVar[Callable[[], None] | None] = ContextVar("on_connected", default=None)
"""Called at the last moment at which nothing of this task's request has left."""

_MAX_HEADER_BYTES = 16 * 1024
_MAX_DISCARDED = 20


def open_session(*, idle_seconds: float, max_connections: int = 0, **options: Any) -> aiohttp.ClientSession:
    """Call it on the event loop. A request with `middlewares=()` may be repeated once after a dropped connection."""
    return aiohttp.ClientSession(
        connector=_Connector(limit=max_connections, keepalive_timeout=idle_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_sent_once],
        timeout=aiohttp.ClientTimeout(),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
        **options,
    )


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **options: Any) -> Connection:
        notify = on_connected.get()
        on_connected.set(None)  # a new connection and every timer copy the context, and would keep the call alive
        for _ in range(_MAX_DISCARDED):
            connection = await super().connect(*args, **options)
            # aiohttp would take a reply that arrived while the connection was idle for the answer to this request.
            if not (connection.protocol and connection.protocol.should_close):
                break
            connection.close()
        else:
            raise NoConnectionError("the service closes each connection, or sends bytes that nobody asked for")
        if notify:
            notify()
        return connection


async def _sent_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp would repeat a GET, a PUT or a DELETE after a dropped connection. It does not know our error."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise dropped(error) from None
