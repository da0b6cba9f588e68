"""HTTP to Tool Services: httpx's client on our connection pool."""

from collections.abc import AsyncIterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import httpx

from bundlegate.net.pool import HeaderList, NoConnectionError, Peer, Pool, Received
from bundlegate.net.tls import TlsFiles

_STANDARD_HEADERS = [(b"Accept-Encoding", b"gzip"), (b"User-Agent", b"bundlegate")]
_NO_AUTH = httpx.Auth()


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    etag: str | None = None


class Upstream:
    """It keeps no cookies, follows no redirects and has no deadline of its own. Make it on its event loop."""

    def __init__(self, tls: TlsFiles | None = None) -> None:
        self._client = _Client(
            transport=_Transport(Pool(tls.context if tls else None)), auth=_NO_AUTH, timeout=None, trust_env=False
        )

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, max_bytes: int) -> Reply:
        """Raises UpstreamError."""
        address = _address(url)
        fields = [(b"Host", address.host), *_defaults_beside(*headers)]
        fields += [(name.encode(), value.encode()) for name, value in headers.items()]
        if method != "GET":
            fields.append((b"Content-Length", b"%d" % len(body)))
        stream = _Outgoing(address, fields, body, max_bytes)
        response = await self._client.send(
            httpx.Request(method, address.url, stream=stream, extensions={"timeout": {}}), stream=True
        )
        response.stream = stream  # httpx's own wrapper refers back to the response, and only a collection frees that
        received: Received = response.extensions["received"]
        etag = received.headers.get(b"etag")
        return Reply(
            response.status_code,
            received.headers.get(b"content-type", b"").decode("latin-1"),
            b"".join(received.chunks),
            etag.decode(errors="replace") if etag else None,
        )

    async def close(self) -> None:
        await self._client.aclose()


class _Address(NamedTuple):
    url: httpx.URL
    peer: Peer
    host: bytes
    target: bytes


@lru_cache(maxsize=4096)
def _address(text: str) -> _Address:
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        raise NoConnectionError("its address is not valid") from None
    secure = url.scheme == "https"
    port = (443 if secure else 80) if url.port is None else url.port
    return _Address(url, Peer(url.raw_host.decode(), port, secure), url.netloc, url.raw_path)


@lru_cache(maxsize=256)
def _defaults_beside(*names: str) -> HeaderList:
    given = {name.lower().encode() for name in names}
    return [field for field in _STANDARD_HEADERS if field[0].lower() not in given]


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """One user's JSESSIONID must not reach the next user's call."""


class _Client(httpx.AsyncClient):
    cookies: Any = _NoCookies()


class _Outgoing(httpx.AsyncByteStream):
    """A request's body, with its headers ready for the wire: httpx.Headers would encode each of them again."""

    def __init__(self, address: _Address, fields: HeaderList, body: bytes, max_bytes: int) -> None:
        self.address = address
        self.fields = fields
        self.body = body
        self.max_bytes = max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self.body


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        out = request.stream
        assert isinstance(out, _Outgoing)
        received = await self._pool.exchange(
            out.address.peer, request.method.encode(), out.address.target, out.fields, out.body, out.max_bytes
        )
        return httpx.Response(received.status, stream=_READ_ALREADY, extensions={"received": received})

    async def aclose(self) -> None:
        self._pool.close()


_READ_ALREADY = httpx.ByteStream(b"")
