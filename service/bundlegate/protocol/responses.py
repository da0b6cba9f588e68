"""The bytes of results and notifications, for each version."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version as package_version
from typing import Any

from msgspec import Raw

from bundlegate.core.jsontext import encode
from bundlegate.net.asgi import Pieces
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.messages import notification
from bundlegate.protocol.results import ONE_TEXT, Completion, is_object
from bundlegate_contract import mcp_schema as mcp
from bundlegate_contract.tool_progress_schema import ToolProgress

IMPLEMENTATION = mcp.Implementation(name="bundlegate", version=package_version("bundlegate")).model_dump()
_CAPABILITIES = {"tools": {"listChanged": True}}
_COMPLETE = {
    "resultType": "complete",
    "_meta": {meta_keys.SERVER_INFO: IMPLEMENTATION},
}
_STATELESS_ENDING = b"," + encode(_COMPLETE)[1:]
_SINCE_STATELESS = ("resultType", "ttlMs", "cacheScope")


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


def relayed_result(result: dict[str, Any], method: str, version: str) -> bytes:
    """From a server of any version. The gateway is the server that the caller talks to."""
    meta = result.pop("_meta", None) or {}
    meta.pop(meta_keys.SERVER_INFO, None)
    if version == versions.STATELESS:
        meta[meta_keys.SERVER_INFO] = IMPLEMENTATION
        if result.setdefault("resultType", "complete") == "complete" and method == "resources/read":
            result = {"ttlMs": 0, "cacheScope": "private"} | result
    else:
        result = {key: value for key, value in result.items() if key not in _SINCE_STATELESS}
        if not is_object(result.get("structuredContent", {})):
            del result["structuredContent"]
    if version < versions.HAS_ALL_BLOCKS and method == "tools/call":
        result["content"] = [_block_for(block, version) for block in result["content"]]
    elif version < versions.HAS_ALL_BLOCKS and method == "prompts/get":
        result["messages"] = [each | {"content": _block_for(each["content"], version)} for each in result["messages"]]
    if meta:
        result["_meta"] = meta
    return encode(result)


def call_result(completion: Completion, version: str, notes: Sequence[str] = ()) -> bytes:
    """`notes` are further text blocks."""
    structured: Any
    if completion.plain_text:
        (before, after), structured = _around_one_text(), completion.structured
        pieces = [before, *completion.plain_text]
        for note in notes:
            pieces += (b'},{"type":"text","text":', encode(note))
        pieces.append(after)
    else:
        body = completion.result.model_dump(by_alias=True, exclude_none=True)
        if version < versions.HAS_ALL_BLOCKS:
            body["content"] = [_block_for(block, version) for block in body["content"]]
        body["content"] += text_blocks(notes)
        structured = body.pop("structuredContent", None)
        pieces = [encode(body)[:-1]]
    if structured is not None and (version == versions.STATELESS or is_object(Raw(structured))):
        pieces += (b',"structuredContent":', structured)
    pieces.append(_STATELESS_ENDING if version == versions.STATELESS else b"}")
    return b"".join(pieces)


def text_blocks(texts: Sequence[str]) -> list[dict[str, str]]:
    return [{"type": "text", "text": text} for text in texts]


@cache
def _around_one_text() -> tuple[bytes, bytes]:
    """Without the last brace."""
    before, _, after = encode(ONE_TEXT.model_dump(by_alias=True, exclude_none=True))[:-1].partition(b'"text":""')
    return before + b'"text":', after


def progress_notification(token: str | int, progress: ToolProgress) -> bytes:
    params = {"progressToken": token, **progress.model_dump(by_alias=True, exclude_none=True)}
    return notification("notifications/progress", params)


def _block_for(block: dict[str, Any], version: str) -> dict[str, Any]:
    if version >= versions.BLOCK_SINCE.get(block["type"], ""):
        return block
    if block["type"] == "audio":
        text = f"[Audio of type {block.get('mimeType')}, which protocol version {version} cannot carry]"
        return {"type": "text", "text": text}
    return {"type": "text", "text": encode(block).decode()}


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
