"""Builds and serves the admin listener's application, behind a gate that decides who may use it."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import time
from collections.abc import AsyncIterator, Callable
from importlib.resources import files
from typing import Any

import msgspec
from litestar import Litestar, Request, Response, get, post
from litestar.exceptions import HTTPException, NotFoundException
from litestar.params import FromQuery
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bundlegate.core.jsontext import shown
from bundlegate.core.logs import log, log_exception
from bundlegate.core.offload import in_background
from bundlegate.gate import Doorway
from bundlegate.gateway.admin.console import error_page
from bundlegate.gateway.admin.console_routes import console_routes
from bundlegate.gateway.admin.metrics import exposition
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.admin.status import status_of
from bundlegate.gateway.admin.store_probe import StoreProbe
from bundlegate.gateway.admin.stored_work import StoredWork
from bundlegate.gateway.auth.authenticator import bearer_token
from bundlegate.gateway.listening import listening
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import ListenError, bind, url_of
from bundlegate.net.asgi import Headers, Receive, RefusedRequestError, Send, headers_of, respond
from bundlegate_contract.config_schema import Admin

_MAX_REST_SECONDS = 0.2
# Jinja drops the last line break of the file as it puts the script into a page.
_SCRIPT = files("bundlegate.gateway.admin").joinpath("pages/draft.js").read_text("utf-8").removesuffix("\n")
_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'sha256-%b'; form-action 'self'; base-uri 'none'; "
    b"frame-ancestors 'none'"
) % base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest())
_EVERY_RESPONSE = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_CHALLENGES = [(b"www-authenticate", b'%b realm="bundlegate admin"' % scheme) for scheme in (b"Basic", b"Bearer")]


@contextlib.asynccontextmanager
async def serving_admin(gateway: Gateway, settings: Admin) -> AsyncIterator[str]:
    """Serves the admin listener within the block, and yields its URL. Raises ListenError."""
    try:
        listener = bind(settings.host, settings.port)
    except ListenError as error:
        raise ListenError(f"{error} (admin.host, admin.port)") from None

    probe, stored_work = StoreProbe(gateway), StoredWork(gateway)
    gate = AdminGate(_admin_app(gateway, probe, stored_work), lambda: gateway.config.admin or settings)
    try:
        # A call that is still in flight may be one from the form that tries a tool.
        async with listening(gateway, gate, listener, has_calls=lambda: any(gateway.calls_in_flight().values())):
            log("info", "admin_listening", url=(url := url_of(listener)))
            yield url
    finally:
        await probe.stop()
        await stored_work.stop()


def _admin_app(gateway: Gateway, probe: StoreProbe, stored_work: StoredWork) -> Litestar:
    render_lock, rest_until = asyncio.Lock(), 0.0

    async def rendered(render: Callable[[Reading], Any]) -> Any:
        # The reading is taken only once the lock is held, since a waiting one would keep replaced bundles in memory.
        nonlocal rest_until
        async with render_lock:
            await probe.run()
            await asyncio.sleep(max(0, rest_until - time.monotonic()))
            started = time.monotonic()
            try:
                return await in_background(render, Reading(gateway))
            finally:  # Rendering takes the GIL from calls, so it pauses for as long as it has worked.
                rest_until = time.monotonic() + min(time.monotonic() - started, _MAX_REST_SECONDS)

    @get("/status")
    async def status() -> Response[bytes]:
        return Response(await rendered(_status_text), media_type="application/json")

    @post("/refresh", status_code=200)
    async def refresh(bundle: FromQuery[str | None] = None) -> Response[bytes]:
        if bundle is not None and bundle not in gateway.registry.states.entries:
            raise NotFoundException(f"No bundle has the id {shown(bundle)}")
        await gateway.registry.refresh(*([bundle] if bundle else []))
        return Response(await rendered(_status_text), media_type="application/json")

    @get("/metrics")
    async def metrics() -> Response[bytes]:
        # Litestar adds the charset.
        return Response(await rendered(exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0])

    return Litestar(
        [status, refresh, metrics, *console_routes(gateway, stored_work, rendered)],
        exception_handlers={Exception: _as_error, HTTPException: _as_error},
        debug=False,
        pdb_on_exception=False,
        openapi_config=None,
        logging_config=None,
    )


def _status_text(reading: Reading) -> bytes:
    """Encodes the status one bundle at a time, because pydantic holds the GIL, and so stalls calls, as it writes."""
    status = status_of(reading)
    bundles = [msgspec.Raw(each.model_dump_json(by_alias=True, exclude_unset=True)) for each in status.bundles]
    rest = status.model_copy(update={"bundles": []}).model_dump(mode="json", by_alias=True, exclude_unset=True)
    return msgspec.json.format(msgspec.json.encode(rest | {"bundles": bundles})) + b"\n"


def _as_error(request: Request[Any, Any, Any], error: Exception) -> Response[str]:
    """A browser gets a page that leads back to the console, and any other client one line of text."""
    if not isinstance(error, HTTPException) or error.status_code >= 500:
        log_exception("admin_request_failed", error)
        status, headers, text = 500, None, "Internal error; see the log"
    else:
        faults = [f"{fault['key']}: {fault['message']}" for fault in error.extra or () if isinstance(fault, dict)]
        status, headers, text = error.status_code, error.headers, "; ".join(faults) or error.detail
    if "text/html" not in request.headers.get("accept", ""):
        return Response(f"{text}.\n", status_code=status, headers=headers, media_type="text/plain")
    page = error_page(status, text, request.scope["raw_path"].count(b"/") - 1)
    return Response(page, status_code=status, headers=headers, media_type="text/html")


class AdminGate:
    """Checks the Host, the Origin and admin.token. It wraps the whole application, so no route is left unguarded."""

    def __init__(self, app: Callable[..., Any], settings: Callable[[], Admin]) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        async def send_hardened(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_EVERY_RESPONSE]}
            await send(message)

        if refusal := self._refusal(headers_of(scope["headers"])):
            status, problem = refusal
            challenges = _CHALLENGES if status == 401 else []
            await respond(send_hardened, status, problem + b"\n", challenges, b"text/plain; charset=utf-8")
        else:
            await self._app(scope, receive, send_hardened)

    def _refusal(self, headers: Headers) -> tuple[int, bytes] | None:
        settings, host = self._settings(), headers.get(b"host", b"").lower()
        try:
            Doorway(settings.host, settings.allowed_hosts).check({b"host": host})
        except RefusedRequestError:
            return 403, b"This Host is not served. The operator can add it to admin.allowedHosts."
        # This is stricter than the public port, because a browser adds the Basic password by itself, even to a request
        # from a page on another local port.
        if headers.get(b"origin") not in (None, b"http://" + host, b"https://" + host):
            return 403, b"A page of another origin may not use the admin listener."
        if settings.token and not hmac.compare_digest(_digest(_token(headers)), _digest(settings.token.encode())):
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
    """Digests all have the same length, so the time that a comparison takes does not reveal the token's length."""
    return hashlib.sha256(token).digest()
