"""Decides what a message is: its version, its method, and whether it is well formed."""

from typing import Any, NamedTuple

from bundlegate.jsontext import shown
from bundlegate.net.asgi import Headers
from bundlegate.protocol import versions
from bundlegate.protocol.errors import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    RpcError,
)
from bundlegate.protocol.headers import require_mirror
from bundlegate.schemas.contract import Shape
from bundlegate_contract import mcp_schema as mcp

AnyRequest = (
    mcp.InitializeRequest
    | mcp.PingRequest
    | mcp.DiscoverRequest
    | mcp.ListToolsRequest
    | mcp.CallToolRequest
    | mcp.ListenRequest
    | mcp.CancelledNotification
)

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_MESSAGE = Shape(mcp.Message, "mcp")
_CLIENT_RESPONSE = Shape(mcp.ClientResponse, "mcp", in_defs=True)
_CANCELLED = Shape(mcp.CancelledNotification, "mcp", in_defs=True)
_STATELESS_META = Shape(mcp.StatelessMeta, "mcp", in_defs=True)
_COMMON_METHODS: dict[str, Shape[Any]] = {
    "tools/list": Shape(mcp.ListToolsRequest, "mcp", in_defs=True),
    "tools/call": Shape(mcp.CallToolRequest, "mcp", in_defs=True),
}
_HANDSHAKE_METHODS: dict[str, Shape[Any]] = _COMMON_METHODS | {
    "initialize": Shape(mcp.InitializeRequest, "mcp", in_defs=True),
    "ping": Shape(mcp.PingRequest, "mcp", in_defs=True),
}
_STATELESS_METHODS: dict[str, Shape[Any]] = _COMMON_METHODS | {
    "server/discover": Shape(mcp.DiscoverRequest, "mcp", in_defs=True),
    "subscriptions/listen": Shape(mcp.ListenRequest, "mcp", in_defs=True),
}


class Request(NamedTuple):
    version: str
    message: AnyRequest


def header_version(headers: Headers) -> str:
    return headers.get(b"mcp-protocol-version", b"").decode("latin-1") or versions.ASSUMED


def require_supported(version: str) -> None:
    if version not in versions.SUPPORTED:
        data = {"supported": versions.SUPPORTED, "requested": version[:100]}
        raise RpcError(400, UNSUPPORTED_VERSION, "Unsupported protocol version.", data=data)


def id_of(message: Any) -> Any:
    """The id to answer with, or None if the message has no valid one."""
    request_id = message.get("id") if type(message) is dict else None
    if type(request_id) in (int, str) or _MESSAGE.accepts({"jsonrpc": "2.0", "method": "", "id": request_id}):
        return request_id
    return None


def progress_token_of(params: dict[str, Any]) -> str | int | None:
    token = (params.get("_meta") or {}).get("progressToken")
    return token if type(token) in (str, int) else None


def read_request(message: Any, headers: Headers) -> Request | None:
    """None is a message that asks for nothing. Raises RpcError for one that cannot be served."""
    version = header_version(headers)
    if not _MESSAGE.accepts(message):
        if version in versions.WITH_HANDSHAKE and _CLIENT_RESPONSE.accepts(message):
            return None
        raise RpcError(400, INVALID_REQUEST, f"Not a JSON-RPC request: {_MESSAGE.problems(message)}.")
    if "id" not in message:
        require_supported(version)
        cancels = version != versions.STATELESS and _CANCELLED.accepts(message)
        return Request(version, _CANCELLED.build(message)) if cancels else None
    params = message.get("params") or {}
    meta = params.get("_meta")
    claimed = meta.get(_VERSION_KEY, version) if type(meta) is dict else version
    stateless = version == versions.STATELESS or claimed not in (version, *versions.WITH_HANDSHAKE)
    if stateless:
        _check_stateless(message, params, headers)
    require_supported(version)
    shape = (_STATELESS_METHODS if stateless else _HANDSHAKE_METHODS).get(message["method"])
    if shape is None:
        problem = f"The method {shown(message['method'])} is not served at protocol version {version}."
        raise RpcError(404 if stateless else 200, METHOD_NOT_FOUND, problem)
    if not shape.accepts(message):
        raise RpcError(400 if stateless else 200, INVALID_PARAMS, f"Invalid params: {shape.problems(message)}.")
    return Request(version, shape.build(message))


def _check_stateless(message: dict[str, Any], params: dict[str, Any], headers: Headers) -> None:
    meta = params.get("_meta")
    if not _STATELESS_META.accepts(meta):
        problems = _STATELESS_META.problems({} if meta is None else meta)
        raise RpcError(400, INVALID_PARAMS, f"Invalid params._meta: {problems}.")
    require_mirror(headers, "MCP-Protocol-Version", params["_meta"][_VERSION_KEY])
    require_supported(header_version(headers))
    require_mirror(headers, "Mcp-Method", message["method"])
    if message["method"] == "tools/call" and isinstance(params.get("name"), str):
        require_mirror(headers, "Mcp-Name", params["name"], encodable=True)
