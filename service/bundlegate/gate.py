"""Checks a request's Host and Origin, which stops DNS rebinding, and makes the headers for CORS."""

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from bundlegate.net.asgi import HeaderList, Headers, RefusedRequestError
from bundlegate.net.hosts import is_loopback, origin_of


class Doorway:
    """Knows the host names under which a listener may be reached, and the web pages that may reach it."""

    def __init__(
        self,
        listen_host: str,
        allowed_hosts: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
        own_url: str | None = None,
    ) -> None:
        self._hosts = {host.lower() for host in allowed_hosts}
        self._any_host = not self._hosts and not is_loopback(listen_host)
        if own_url:
            self._hosts.add(urlsplit(own_url).hostname or "")
        self._origins = set(map(origin_of, allowed_origins))
        self._serves_host = lru_cache(maxsize=256)(self._is_allowed_host)

    def check(self, headers: Headers) -> HeaderList:
        """Raises RefusedRequestError, or returns the CORS headers of the response."""
        if not (self._any_host or self._serves_host(headers.get(b"host", b""))):
            raise RefusedRequestError(403, "This Host is not served. The operator can add it to allowedHosts.")
        if (sent := headers.get(b"origin")) is None:
            return []
        try:
            origin = origin_of(sent.decode("ascii"))
        except ValueError:
            origin = ("", None, None)
        if origin in self._origins:
            exposed = (b"access-control-expose-headers", b"WWW-Authenticate, Retry-After, Mcp-Session-Id")
            return [(b"access-control-allow-origin", sent), (b"vary", b"Origin"), exposed]
        if b"@" in sent or not is_loopback(origin[1] or ""):
            raise RefusedRequestError(403, "This Origin is not served. The operator can add it to allowedOrigins.")
        return []

    def _is_allowed_host(self, sent: bytes) -> bool:
        try:
            host = sent.decode("ascii").lower()
            parts = urlsplit(f"//{host}")
            _ = parts.port
        except ValueError:
            return False
        name = parts.hostname or ""
        if parts.netloc != host or "@" in host:
            return False
        return is_loopback(name) or not self._hosts.isdisjoint((host, name, f"[{name}]"))


def preflight_headers(headers: Headers) -> HeaderList:
    # Mcp-Param-* and forwardHeaders allow headers of any name, so the names that the browser asks for are granted.
    return [
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
        (b"access-control-max-age", b"600"),
    ]
