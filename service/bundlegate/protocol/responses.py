"""The bytes of results and notifications, for each version."""

from importlib.metadata import version as package_version
from typing import Any

from bundlegate.jsontext import encode
from bundlegate.net.asgi import Pieces
from bundlegate.protocol import versions
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.tool_progress_schema import ToolProgress

_SERVER_INFO = mcp.Implementation(name="bundlegate", version=package_version("bundlegate"))
_CAPABILITIES = {"tools": {"listChanged": True}}
_COMPLETE = {
    "resultType": "complete",
    "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER_INFO.model_dump()},
}
_COPIED_AS_IT_IS = {"structured_content"}  # it can be megabytes, and holds numbers as they were spelt
_LIST_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def response(request_id: Any, *result: bytes) -> Pieces:
    return [b'{"jsonrpc":"2.0","id":%b,"result":' % encode(request_id), *result, b"}"]


def initialize_result(requested: str) -> bytes:
    agreed = requested if requested in versions.WITH_HANDSHAKE else versions.WITH_HANDSHAKE[0]
    result = {"protocolVersion": agreed, "capabilities": _CAPABILITIES, "serverInfo": _SERVER_INFO}
    return mcp.InitializeResult.model_validate(result).model_dump_json(by_alias=True).encode()


class CacheableResults:
    """The results that carry caching hints, built once."""

    def __init__(self, ttl_millis: int, *, private: bool) -> None:
        hints = {**_COMPLETE, "ttlMs": ttl_millis, "cacheScope": "private" if private else "public"}
        self._list_ending = b"," + encode(hints)[1:]
        discover = {"supportedVersions": list(versions.SUPPORTED), "capabilities": _CAPABILITIES, **hints}
        result = mcp.DiscoverResult.model_validate(discover)
        self.discover = result.model_dump_json(by_alias=True, exclude_none=True).encode()

    def list_response(self, request_id: Any, listing: Pieces, version: str) -> Pieces:
        return response(
            request_id, b'{"tools":', *listing, self._list_ending if version == versions.STATELESS else b"}"
        )


def call_result(result: mcp.CallToolResult, version: str) -> bytes:
    body = result.model_dump(by_alias=True, exclude_none=True, exclude=_COPIED_AS_IT_IS)
    if version < versions.HAS_ALL_BLOCKS:
        body["content"] = [_block_for(block, version) for block in body["content"]]
    structured = result.structured_content
    if structured is not None and (version == versions.STATELESS or memoryview(structured)[0] == ord("{")):
        body["structuredContent"] = structured
    return encode(body | _COMPLETE if version == versions.STATELESS else body)


def progress_notification(token: str | int, progress: ToolProgress) -> bytes:
    params = {"progressToken": token, **progress.model_dump(by_alias=True, exclude_none=True)}
    return encode(
        mcp.ProgressNotification.model_validate(
            {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
        )
    )


def _block_for(block: dict[str, Any], version: str) -> dict[str, Any]:
    if version >= versions.BLOCK_SINCE.get(block["type"], ""):
        return block
    if block["type"] == "audio":
        text = f"[Audio of type {block['mimeType']}, which protocol version {version} cannot carry]"
        return {"type": "text", "text": text}
    return {"type": "text", "text": encode(block).decode()}


def list_changed() -> bytes:
    """The notification on a GET stream."""
    return encode(_LIST_CHANGED)


def subscription_messages(request_id: Any, wants_tools: bool) -> tuple[bytes, bytes | None, bytes]:
    """A subscription's acknowledgement, its notification of a change, and its last message."""
    meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": request_id}}
    honoured = {"notifications": {"toolsListChanged": True} if wants_tools else {}}
    return (
        encode(
            {
                "jsonrpc": "2.0",
                "method": "notifications/subscriptions/acknowledged",
                "params": meta | honoured,
            }
        ),
        encode({**_LIST_CHANGED, "params": meta}) if wants_tools else None,
        b"".join(response(request_id, encode({"resultType": "complete", **meta}))),
    )
