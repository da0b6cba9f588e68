"""Who may use the admin listener. It wraps the whole application, so that no route can be left unguarded."""

import base64
import hashlib
import hmac
from collections.abc import Callable
from typing import Any

from bundlegate.gate import Doorway
from bundlegate.gateway.auth.authenticator import bearer_token
from bundlegate.net.asgi import Headers, Receive, RefusedRequestError, Send, headers_of, respond
from bundlegate_contract.config_schema import Admin

_POLICY = b"default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
_EVERY_RESPONSE = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_CHALLENGES = [(b"www-authenticate", b'%b realm="bundlegate admin"' % scheme) for scheme in (b"Basic", b"Bearer")]


class Guard:
    def __init__(self, app: Callable[..., Any], settings: Callable[[], Admin]) -> None:
        self._app = app
        self._current = settings
        self._configure(settings())

    def _configure(self, settings: Admin) -> None:
        self._settings = settings
        self._doorway = Doorway(settings.host, settings.allowed_hosts)
        self._digest = _digest(settings.token.encode()) if settings.token else None

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        async def send_hardened(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_EVERY_RESPONSE]}
            await send(message)

        if (settings := self._current()) is not self._settings:
            self._configure(settings)
        if refusal := self._refusal(headers_of(scope["headers"])):
            status, problem = refusal
            challenges = _CHALLENGES if status == 401 else []
            await respond(send_hardened, status, problem + b"\n", challenges, b"text/plain; charset=utf-8")
        else:
            await self._app(scope, receive, send_hardened)

    def _refusal(self, headers: Headers) -> tuple[int, bytes] | None:
        host = headers.get(b"host", b"").lower()
        try:
            self._doorway.check({b"host": host})
        except RefusedRequestError:
            return 403, b"This Host is not served. The operator can add it to admin.allowedHosts."
        # Stricter than the public port: a browser adds the Basic password by itself, for a page on any local port too.
        if headers.get(b"origin") not in (None, b"http://" + host, b"https://" + host):
            return 403, b"A page of another origin may not use the admin listener."
        if self._digest and not hmac.compare_digest(_digest(_token(headers)), self._digest):
            return 401, b"Send admin.token as a bearer token, or as the password of Basic authentication."
        return None


def _token(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"basic":
        return bearer_token(headers) or b""
    try:
        return base64.b64decode(credentials.strip(), validate=True).partition(b":")[2]
    except ValueError:
        return b""


def _digest(token: bytes) -> bytes:
    """Digests have one length, so the time of a comparison does not tell the token's."""
    return hashlib.sha256(token).digest()
