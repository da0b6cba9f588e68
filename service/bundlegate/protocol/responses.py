"""The responses and notifications that the gateway writes by itself, for each protocol version."""

from typing import Any

from bundlegate.core.jsontext import encode
from bundlegate.net.asgi import Pieces
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.messages import notification
from bundlegate.protocol.results import IMPLEMENTATION
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.tool_progress_schema import ToolProgress

_CAPABILITIES = {"tools": {"listChanged": True}}
_COMPLETE = {
    "resultType": "complete",
    "_meta": {meta_keys.SERVER_INFO: IMPLEMENTATION},
}


def response(request_id: Any, *result: bytes) -> Pieces:
    return [b'{"jsonrpc":"2.0","id":%b,"result":' % encode(request_id), *result, b"}"]


def _introduction(capabilities: dict[str, Any], instructions: str) -> dict[str, Any]:
    return {"capabilities": _CAPABILITIES | capabilities} | ({"instructions": instructions} if instructions else {})


def initialize_result(requested: str, capabilities: dict[str, Any], instructions: str) -> bytes:
    agreed = requested if requested in versions.WITH_HANDSHAKE else versions.WITH_HANDSHAKE[0]
    result = {"protocolVersion": agreed, "serverInfo": IMPLEMENTATION, **_introduction(capabilities, instructions)}
    return encode(mcp.InitializeResult.model_validate(result))


class CacheableResults:
    """The results that carry caching hints."""

    def __init__(self, ttl_millis: int, *, private: bool) -> None:
        self._hints = {**_COMPLETE, "ttlMs": ttl_millis, "cacheScope": "private" if private else "public"}
        self._list_ending = b"," + encode(self._hints)[1:]

    def discover(self, capabilities: dict[str, Any], instructions: str) -> bytes:
        result = {"supportedVersions": list(versions.SUPPORTED), **_introduction(capabilities, instructions)}
        return encode(mcp.DiscoverResult.model_validate(result | self._hints))

    def list_response(self, request_id: Any, member: bytes, listing: Pieces, version: str) -> Pieces:
        ending = self._list_ending if version == versions.STATELESS else b"}"
        return response(request_id, b'{"%b":' % member, *listing, ending)


def progress_notification(token: str | int, progress: ToolProgress) -> bytes:
    params = {"progressToken": token, **progress.model_dump(by_alias=True, exclude_none=True)}
    return notification("notifications/progress", params)


def list_changed(what: str, meta: dict[str, Any] | None) -> bytes:
    """`what` is tools, prompts or resources."""
    return notification(f"notifications/{what}/list_changed", meta and {"_meta": meta})


def subscription_messages(request_id: Any, honoured: dict[str, Any]) -> tuple[bytes, bytes]:
    """A subscription's acknowledgement, and its last message."""
    meta = {"_meta": {meta_keys.SUBSCRIPTION: request_id}}
    return (
        notification("notifications/subscriptions/acknowledged", meta | {"notifications": honoured}),
        b"".join(response(request_id, encode({"resultType": "complete", **meta}))),
    )
