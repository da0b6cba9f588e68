"""Decides what a message is: its version, its method, and whether it is well formed."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from bundlegate.core.jsontext import shown
from bundlegate.net.asgi import Headers
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.errors import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    RpcError,
)
from bundlegate.protocol.headers import NAMED_BY, plain_mirrors, require_mirror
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
    | mcp.RootsChangedNotification
    | mcp.ClientResponse
    | mcp.ListPromptsRequest
    | mcp.ListResourcesRequest
    | mcp.ListTemplatesRequest
    | mcp.GetPromptRequest
    | mcp.ReadResourceRequest
    | mcp.SubscribeRequest
    | mcp.UnsubscribeRequest
    | mcp.CompleteRequest
    | mcp.SetLevelRequest
)

ABILITIES = {
    **dict.fromkeys(["prompts/list", "prompts/get"], "prompts"),
    **dict.fromkeys(["resources/list", "resources/templates/list", "resources/read"], "resources"),
    **dict.fromkeys(["resources/subscribe", "resources/unsubscribe"], "subscribe"),
    "completion/complete": "completions",
    "logging/setLevel": "logging",
}
"""What a bundle must have for a method to be served."""
_MAX_REMEMBERED_LENGTH = 200
_MESSAGE = Shape(mcp.Message, "mcp")
_CLIENT_RESPONSE = Shape(mcp.ClientResponse, "mcp", in_defs=True)
_NOTIFICATIONS: dict[str, Shape[Any]] = {
    "notifications/cancelled": Shape(mcp.CancelledNotification, "mcp", in_defs=True),
    "notifications/roots/list_changed": Shape(mcp.RootsChangedNotification, "mcp", in_defs=True),
}
_STATELESS_META = Shape(mcp.StatelessMeta, "mcp", in_defs=True)
_COMMON_METHODS: dict[str, Shape[Any]] = {
    "tools/list": Shape(mcp.ListToolsRequest, "mcp", in_defs=True),
    "tools/call": Shape(mcp.CallToolRequest, "mcp", in_defs=True),
    "prompts/list": Shape(mcp.ListPromptsRequest, "mcp", in_defs=True),
    "prompts/get": Shape(mcp.GetPromptRequest, "mcp", in_defs=True),
    "resources/list": Shape(mcp.ListResourcesRequest, "mcp", in_defs=True),
    "resources/templates/list": Shape(mcp.ListTemplatesRequest, "mcp", in_defs=True),
    "resources/read": Shape(mcp.ReadResourceRequest, "mcp", in_defs=True),
    "completion/complete": Shape(mcp.CompleteRequest, "mcp", in_defs=True),
}
_HANDSHAKE_METHODS: dict[str, Shape[Any]] = _COMMON_METHODS | {
    "initialize": Shape(mcp.InitializeRequest, "mcp", in_defs=True),
    "ping": Shape(mcp.PingRequest, "mcp", in_defs=True),
    "resources/subscribe": Shape(mcp.SubscribeRequest, "mcp", in_defs=True),
    "resources/unsubscribe": Shape(mcp.UnsubscribeRequest, "mcp", in_defs=True),
    "logging/setLevel": Shape(mcp.SetLevelRequest, "mcp", in_defs=True),
}
_STATELESS_METHODS: dict[str, Shape[Any]] = _COMMON_METHODS | {
    "server/discover": Shape(mcp.DiscoverRequest, "mcp", in_defs=True),
    "subscriptions/listen": Shape(mcp.ListenRequest, "mcp", in_defs=True),
}


class Request(Struct):
    version: str
    message: AnyRequest


def prepare_for_calls() -> None:
    for shape in (_MESSAGE, _STATELESS_META, _COMMON_METHODS["tools/call"]):
        shape.prepare()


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


def read_request(message: Any, headers: Headers, has: Callable[[str], bool]) -> Request | None:
    """None is a message that asks for nothing. Raises RpcError for one that cannot be served.

    `has` says whether a bundle may have one of a server's abilities.
    """
    version = header_version(headers)
    if not _MESSAGE.accepts(message):
        if version in versions.WITH_HANDSHAKE and _CLIENT_RESPONSE.accepts(message):
            return Request(version, _CLIENT_RESPONSE.build(message))
        raise RpcError(400, INVALID_REQUEST, f"Not a JSON-RPC request: {_MESSAGE.problems(message)}.")
    if "id" not in message:
        require_supported(version)
        known = _NOTIFICATIONS.get(message["method"]) if version != versions.STATELESS else None
        return Request(version, known.build(message)) if known and known.accepts(message) else None
    params = message.get("params") or {}
    meta = params.get("_meta")
    claimed = meta.get(meta_keys.VERSION, version) if type(meta) is dict else version
    stateless = version == versions.STATELESS or claimed not in (version, *versions.WITH_HANDSHAKE)
    if stateless:
        _check_stateless(message, params, headers)
    require_supported(version)
    shape = (_STATELESS_METHODS if stateless else _HANDSHAKE_METHODS).get(message["method"])
    if shape is None or (message["method"] in ABILITIES and not has(ABILITIES[message["method"]])):
        raise not_served(message["method"], version)
    if not shape.accepts(message):
        raise RpcError(400 if stateless else 200, INVALID_PARAMS, f"Invalid params: {shape.problems(message)}.")
    return Request(version, shape.build(message))


def not_served(method: str, version: str) -> RpcError:
    problem = f"The method {shown(method)} is not served at protocol version {version}."
    return RpcError(404 if version == versions.STATELESS else 200, METHOD_NOT_FOUND, problem)


def _check_stateless(message: dict[str, Any], params: dict[str, Any], headers: Headers) -> None:
    meta = params.get("_meta")
    if not _STATELESS_META.accepts(meta):
        problems = _STATELESS_META.problems({} if meta is None else meta)
        raise RpcError(400, INVALID_PARAMS, f"Invalid params._meta: {problems}.")
    method, name = message["method"], params.get(NAMED_BY.get(message["method"], ""))
    version = params["_meta"][meta_keys.VERSION]
    sent = headers.get(b"mcp-protocol-version"), headers.get(b"mcp-method"), headers.get(b"mcp-name")
    is_short = (name is None or type(name) is str) and len(name or "") + len(method) <= _MAX_REMEMBERED_LENGTH
    if is_short and version == versions.STATELESS and sent == plain_mirrors(version, method, name):
        return
    require_mirror(headers, "MCP-Protocol-Version", version)
    require_supported(header_version(headers))
    require_mirror(headers, "Mcp-Method", method)
    if isinstance(name, str) and method in NAMED_BY:
        require_mirror(headers, "Mcp-Name", name, encodable=True)
