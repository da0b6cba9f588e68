"""HTTP to Tool Services: httpx's interface on aiohttp's connection pool."""

import ssl
from collections.abc import AsyncIterator, Mapping
from functools import lru_cache
from typing import Any

import aiohttp
import httpx
import yarl
from aiohttp.http_exceptions import ContentEncodingError, HttpProcessingError

from bundlegate.replies import Reply

# Below the shortest idle timeout of common servers (gunicorn's 2 s), so that a write is not sent down
# a connection that the other side is closing.
_IDLE_SECONDS = 1.5
_KEPT_HEADERS = (b"content-type", b"etag")


class UpstreamError(Exception):
    """No reply arrived. The message holds no address, so a caller may see it."""


class NoConnectionError(UpstreamError):
    pass


class DroppedError(UpstreamError):
    """The connection was lost after the request may have been delivered."""


class TooLargeError(UpstreamError):
    pass


class Upstream:
    """A pool of connections. It keeps no cookies, follows no redirects and has no deadline of its own."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._client = _Client(transport=_Transport(tls), timeout=None, trust_env=False)

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, max_bytes: int) -> Reply:
        try:
            target, wire_target = _parsed(url)
        except (httpx.InvalidURL, ValueError):
            raise NoConnectionError("its address is not valid") from None
        request = httpx.Request(
            method,
            target,
            headers=httpx.Headers(headers, encoding="utf-8"),
            stream=_Body(body),
            extensions={"target": wire_target, "max_bytes": max_bytes, "timeout": {}},
        )
        response = await self._client.send(request, stream=True)
        received = response.headers
        content = b"".join([chunk async for chunk in response.aiter_raw()])
        return Reply(response.status_code, received.get("content-type", ""), content, received.get("etag"))

    async def close(self) -> None:
        await self._client.aclose()


@lru_cache(maxsize=4096)
def _parsed(url: str) -> tuple[httpx.URL, yarl.URL]:
    target = httpx.URL(url)
    return target, yarl.URL(str(target), encoded=True)


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """One user's JSESSIONID must not reach the next user's call."""


class _Client(httpx.AsyncClient):
    cookies: Any = _NoCookies()


class _Body(httpx.AsyncByteStream):
    def __init__(self, content: bytes) -> None:
        self.content = content

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self.content


class _Transport(httpx.AsyncBaseTransport):
    """Unlike httpx-aiohttp, it tells a failure to connect from a lost connection, and limits what it inflates."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, _Body)
        try:
            async with self._session.request(
                request.method,
                request.extensions["target"],
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=request.stream.content or None,
                allow_redirects=False,
            ) as response:
                content = await _read(response, request.extensions["max_bytes"])
        except aiohttp.ClientSSLError:
            raise NoConnectionError("the TLS handshake failed") from None
        except aiohttp.ClientConnectorDNSError:
            raise NoConnectionError("its host name was not found") from None
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
            raise NoConnectionError("no connection could be made") from None
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, OSError) as error:
            if isinstance(error.__cause__, ContentEncodingError):
                raise UpstreamError("the reply could not be decompressed") from None
            raise DroppedError("the connection was dropped or the reply was cut short") from None
        except (aiohttp.ClientError, HttpProcessingError):
            raise UpstreamError("the reply was not valid HTTP") from None
        headers = [pair for pair in response.raw_headers if pair[0].lower() in _KEPT_HEADERS]
        return httpx.Response(response.status, headers=headers, stream=_Body(content))

    async def aclose(self) -> None:
        await self._session.close()


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    chunks = []
    size = 0
    declared = 0 if response.status == 304 else response.content_length or 0
    while max(size, declared) <= max_bytes:
        chunks.append(await response.content.readany())
        size += len(chunks[-1])
        if size <= max_bytes and response.content.at_eof():
            return b"".join(chunks)
    response.close()
    raise TooLargeError(f"the reply is larger than {max_bytes} bytes")
