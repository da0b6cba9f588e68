"""What any Tool Service in Python needs: its manifest with an ETag, calls routed to functions, and errors.

The gateway checks arguments against `inputSchema`, and this module does not check them again. So let only the
gateway reach the service: by the network, or with `key`.
"""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from litestar import Litestar, Request, Response, asgi
from litestar.exceptions import HTTPException
from litestar.types import Receive, Send

from bundlegate import jsontext
from bundlegate.gate import Doorway
from bundlegate.logs import log_exception
from bundlegate.net.asgi import JSON, DisconnectedError, Headers, RefusedRequestError, headers_of, read_body, respond
from bundlegate.toolservice.progress import ProgressStream, current_stream, report_progress
from bundlegate_contract.config_schema import Limits

__all__ = [
    "MANIFEST_PATH",
    "TOOLS_PATH",
    "Raw",
    "ToolError",
    "ToolFunction",
    "report_progress",
    "request_headers",
    "tool_service",
]

MANIFEST_PATH = "/tool-manifest"
TOOLS_PATH = "/tools"
_ROUTES = f"This service has GET {MANIFEST_PATH} and POST {TOOLS_PATH}/{{name}}."
_LIMITS = Limits()

ToolFunction = Callable[[dict[str, Any]], Awaitable[Any]]
"""Takes the arguments, with fractions as `Decimal`. Returns a JSON value, text, None for no body, or a `Raw`."""

request_headers: ContextVar[Headers] = ContextVar("request_headers")
"""For a tool function that needs what the gateway forwarded, such as `x-request-id`."""


class Raw(NamedTuple):
    """A reply that is sent as it is: an image, or JSON that is encoded already."""

    body: bytes
    media_type: bytes = JSON
    status: int = 200
    headers: Sequence[tuple[bytes, bytes]] = ()


class ToolError(Exception):
    """With a 4xx status the model reads the message, so say what to change. The gateway hides that of a 5xx."""

    def __init__(self, status: int, message: str) -> None:
        if not 400 <= status <= 599:
            raise ValueError(f"the status of a ToolError must be 4xx or 5xx, not {status}")
        super().__init__(message)
        self.status = status


def tool_service(
    manifest: bytes | dict[str, Any],
    tools: Mapping[str, ToolFunction],
    *,
    doorway: Doorway | None = None,
    key: str | None = None,
    key_header: str = "X-Api-Key",
    max_body_bytes: int = _LIMITS.max_request_bytes,
) -> Litestar:
    """An application for `listener.serving`. Without `doorway` it answers to loopback names only."""
    guard = _Guard(doorway or Doorway("127.0.0.1"), key, key_header)
    text = manifest if isinstance(manifest, bytes) else jsontext.encode(manifest)
    reads = _read_only_names(text)
    etag = b'"%b"' % hashlib.sha256(text).hexdigest().encode()

    async def publish(scope: Any, headers: Headers, receive: Receive) -> Raw:
        known = {tag.strip().removeprefix(b"W/") for tag in headers.get(b"if-none-match", b"").split(b",")}
        return Raw(text, status=304 if known & {etag, b"*"} else 200, headers=[(b"etag", etag)])

    async def call(scope: Any, headers: Headers, receive: Receive) -> Raw:
        name = scope["path"].strip("/")
        # A mount leaves what follows its own path, and matches /toolsecho too.
        if not (name and scope["path"].startswith("/")):
            raise ToolError(404, _ROUTES)
        if (function := tools.get(name)) is None:
            raise ToolError(404, f"There is no tool named {jsontext.shown(name)}.")
        arguments = await _read_arguments(headers, receive, max_body_bytes)
        request_headers.set(headers)
        work = function(arguments)
        return _reply(await (_unless_hung_up(work, scope) if name in reads else work))

    return Litestar(
        [_route("GET", MANIFEST_PATH, guard, publish), _route("POST", TOOLS_PATH, guard, call)],
        exception_handlers={HTTPException: _unrouted},
        debug=False,
        pdb_on_exception=False,
        openapi_config=None,
        logging_config=None,
    )


class _Guard:
    def __init__(self, doorway: Doorway, key: str | None, key_header: str) -> None:
        if key == "":
            raise ValueError("key is empty; pass None for a service that needs no key")
        self._doorway = doorway
        # Digests are of one length, so the comparison does not give away even the key's length.
        self._digest = hashlib.sha256(key.encode()).digest() if key else None
        self._header = key_header.lower().encode()
        self._refusal = f"The header {key_header} must hold this service's key."

    def check(self, headers: Headers) -> None:
        self._doorway.check(headers)
        if self._digest:
            sent = hashlib.sha256(headers.get(self._header, b"")).digest()
            if not hmac.compare_digest(sent, self._digest):
                raise ToolError(401, self._refusal)


def _route(method: str, path: str, guard: _Guard, answer: Callable[[Any, Headers, Receive], Awaitable[Raw]]) -> asgi:
    # Litestar cannot give path parameters to a raw handler, so the tools are a mount.
    @asgi(path, is_mount=path == TOOLS_PATH, copy_scope=False)
    async def serve(scope: Any, receive: Receive, send: Send) -> None:
        headers = headers_of(scope["headers"])
        current_stream.set(stream := ProgressStream(send, headers))
        try:
            guard.check(headers)
            if scope["method"] == method:
                reply = await answer(scope, headers, receive)
            else:
                reply = _error(405, f"Use {method} here.")._replace(headers=[(b"allow", method.encode())])
        except DisconnectedError:
            return
        except (ToolError, RefusedRequestError) as error:
            reply = _error(error.status, str(error))
        except Exception as error:
            request_id = headers.get(b"x-request-id", b"").decode("latin-1") or None
            log_exception("tool_failed", error, path=scope["raw_path"].decode("latin-1"), requestId=request_id)
            reply = _error(500, "Internal error.")
        if stream.has_begun:
            await stream.end(reply.status, reply.media_type, reply.body, scope["path"].strip("/"))
        elif reply.status == 304:  # `respond` would declare a length, which must be absent or that of the 200
            await send({"type": "http.response.start", "status": 304, "headers": reply.headers})
            await send({"type": "http.response.body", "body": b"", "more_body": False})
        else:
            await respond(send, reply.status, reply.body, reply.headers, reply.media_type)

    return serve


async def _read_arguments(headers: Headers, receive: Receive, max_bytes: int) -> dict[str, Any]:
    # A page on another local port passes the Origin check, but cannot send this type without a preflight.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != JSON:
        raise ToolError(415, "Send the arguments with Content-Type: application/json.")
    try:
        body = await read_body(receive, headers.get(b"content-length", b""), max_bytes)
        arguments = jsontext.decode(body, _LIMITS.max_json_depth)
    except RefusedRequestError:
        raise ToolError(413, f"The arguments are larger than this service's limit of {max_bytes} bytes.") from None
    except jsontext.JsonError as error:
        raise ToolError(400, f"The arguments cannot be read as JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise ToolError(400, "The arguments must be a JSON object.")
    return arguments


def _read_only_names(manifest: bytes) -> set[str]:
    try:
        tools = jsontext.decode(manifest, _LIMITS.max_json_depth)["tools"]
        return {tool["name"] for tool in tools if jsontext.value_at(tool, ("annotations", "readOnlyHint")) is True}
    except (jsontext.JsonError, LookupError, TypeError):
        return set()  # it is published all the same, so that the gateway can say what is wrong with it


async def _unless_hung_up(work: Awaitable[Any], scope: Any) -> Any:
    """The gateway hangs up on a read that is cancelled or out of time, and nobody will have its result."""
    task = asyncio.ensure_future(work)
    if connection := scope.get("state", {}).get("connection"):
        connection.when_hung_up(task.cancel)
    try:
        return await task
    except asyncio.CancelledError:
        if (current := asyncio.current_task()) and current.cancelling():
            raise
        raise ToolError(400, "The call was cancelled, because its connection was closed.") from None


def _reply(value: Any) -> Raw:
    if isinstance(value, Raw):
        return value
    if value is None:
        return Raw(b"", status=204)
    if isinstance(value, str):
        return Raw(value.encode(), b"text/plain; charset=utf-8")
    return Raw(jsontext.encode(value))


def _error(status: int, message: str) -> Raw:
    return Raw(jsontext.encode({"error": message}), status=status)


def _unrouted(request: Request[Any, Any, Any], error: HTTPException) -> Response[bytes]:
    reply = _error(error.status_code, _ROUTES if error.status_code == 404 else f"{error.detail}.")
    return Response(reply.body, status_code=reply.status, media_type="application/json")
