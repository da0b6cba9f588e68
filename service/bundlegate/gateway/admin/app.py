"""The Litestar application of the admin listener, and its socket."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec
from litestar import Litestar, Request, Response, get, post
from litestar.exceptions import HTTPException, NotFoundException
from litestar.params import FromQuery
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bundlegate.core.jsontext import shown
from bundlegate.core.logs import log, log_exception
from bundlegate.core.offload import rendering
from bundlegate.gateway.admin.console_routes import console_routes
from bundlegate.gateway.admin.guard import Guard
from bundlegate.gateway.admin.metrics import exposition
from bundlegate.gateway.admin.reading import Reading, reading_of
from bundlegate.gateway.admin.status import status_of
from bundlegate.gateway.replica import Gateway
from bundlegate.listener import ListenError, bind, serving, url_of
from bundlegate_contract.config_schema import Admin

_MAX_REST_SECONDS = 0.2


@contextlib.asynccontextmanager
async def serving_admin(gateway: Gateway, settings: Admin) -> AsyncIterator[str]:
    """Gives the listener's URL. Raises ListenError."""
    try:
        listener = bind(settings.host, settings.port)
    except ListenError as error:
        raise ListenError(f"{error} (admin.host, admin.port)") from None
    patience: dict[str, Any] = {
        "grace_seconds": lambda: gateway.config.manifest_timeout_millis / 1000 + 1,
        "client_timeout_seconds": gateway.config.client_timeout_millis / 1000,
    }
    async with serving(Guard(_admin_app(gateway), lambda: gateway.config.admin or settings), listener, **patience):
        log("info", "admin_listening", url=(url := url_of(listener)))
        yield url


def _admin_app(gateway: Gateway) -> Litestar:
    turn, rest_until = asyncio.Lock(), 0.0

    async def rendered(render: Callable[[Reading], Any]) -> Any:
        # A reading is taken only when its turn has come, since one that waits would keep replaced bundles alive.
        nonlocal rest_until
        async with turn:
            await asyncio.sleep(max(0, rest_until - time.monotonic()))
            started = time.monotonic()
            try:
                return await rendering(render, reading_of(gateway))
            finally:  # calls share the interpreter with it, so it rests as long as it has worked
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
        [status, refresh, metrics, *console_routes(gateway, rendered)],
        exception_handlers={Exception: _as_text, HTTPException: _as_text},
        debug=False,
        pdb_on_exception=False,
        openapi_config=None,
        logging_config=None,
    )


def _status_text(reading: Reading) -> bytes:
    """Bundle by bundle, since no request is served while pydantic writes."""
    status = status_of(reading)
    bundles = [msgspec.Raw(each.model_dump_json(by_alias=True, exclude_unset=True)) for each in status.bundles]
    rest = status.model_copy(update={"bundles": []}).model_dump(mode="json", by_alias=True, exclude_unset=True)
    return msgspec.json.format(msgspec.json.encode(rest | {"bundles": bundles})) + b"\n"


def _as_text(_: Request[Any, Any, Any], error: Exception) -> Response[str]:
    if not isinstance(error, HTTPException) or error.status_code >= 500:
        log_exception("admin_request_failed", error)
        return Response("Internal error; see the log.\n", status_code=500, media_type="text/plain")
    faults = [f"{fault['key']}: {fault['message']}" for fault in error.extra or () if isinstance(fault, dict)]
    text = "; ".join(faults) or error.detail
    return Response(f"{text}.\n", status_code=error.status_code, headers=error.headers, media_type="text/plain")
