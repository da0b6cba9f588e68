"""Who is let in: the Host and Origin checks against DNS rebinding, CORS, and bearer tokens."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from bundlegate.admission.addresses import origin_of
from bundlegate.config import is_loopback
from bundlegate.protocol.errors import REFUSED, RpcError
from bundlegate.protocol.headers import Headers
from bundlegate_contract.config_schema import Auth

HeaderList = list[tuple[bytes, bytes]]


@dataclass(frozen=True, slots=True)
class Caller:
    subject: str | None = None
    scopes: frozenset[str] = frozenset()


ANONYMOUS = Caller()


class Doorway:
    """The names under which a listener may be reached, and the pages that may reach it."""

    def __init__(
        self, listen_host: str, allowed_hosts: Iterable[str] = (), allowed_origins: Iterable[str] = ()
    ) -> None:
        self._hosts = {host.lower() for host in allowed_hosts}
        self._any_host = not self._hosts and not is_loopback(listen_host)
        self._origins = set(map(origin_of, allowed_origins))
        self._serves_host = lru_cache(maxsize=256)(self._judge_host)

    def check(self, headers: Headers) -> HeaderList:
        """Raises RpcError, or returns the CORS headers of the response."""
        if not (self._any_host or self._serves_host(headers.get(b"host", b""))):
            raise RpcError(403, REFUSED, "This Host is not served. The operator can add it to allowedHosts.")
        if (sent := headers.get(b"origin")) is None:
            return []
        try:
            origin = origin_of(sent.decode("ascii"))
        except ValueError:
            origin = ("", None, None)
        if origin in self._origins:
            exposed = (b"access-control-expose-headers", b"WWW-Authenticate, Retry-After")
            return [(b"access-control-allow-origin", sent), (b"vary", b"Origin"), exposed]
        if b"@" in sent or not is_loopback(origin[1] or ""):
            raise RpcError(403, REFUSED, "This Origin is not served. The operator can add it to allowedOrigins.")
        return []

    def _judge_host(self, sent: bytes) -> bool:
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
    # Mcp-Param-* and forwardHeaders make the set of names open, so the browser's own list is granted.
    return [
        (b"access-control-allow-methods", b"GET, POST"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
        (b"access-control-max-age", b"600"),
    ]


def bearer_token(headers: Headers) -> bytes | None:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() or None if scheme.lower() == b"bearer" else None


class Authenticator:
    def __init__(self, auth: Auth | None) -> None:
        # Looked up by digest, so that the time of a lookup says nothing about a token.
        self._required = auth is not None
        self._callers = {
            hashlib.sha256(entry.token.encode()).digest(): Caller(entry.subject, frozenset(entry.scopes))
            for entry in (auth.tokens if auth else ())
        }

    def caller(self, headers: Headers) -> Caller:
        if not self._required:
            return ANONYMOUS
        token = bearer_token(headers)
        if token and (caller := self._callers.get(hashlib.sha256(token).digest())):
            return caller
        challenge = b'Bearer error="invalid_token"' if token else b"Bearer"
        raise RpcError(401, REFUSED, "A valid bearer token is required.", headers=[(b"www-authenticate", challenge)])
