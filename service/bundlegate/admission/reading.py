"""Reads a manifest's bytes, within the limits, into a value in which null already means absent."""

from typing import Any

import msgspec

from bundlegate import jsontext
from bundlegate.findings import Finding, finding
from bundlegate_contract.config_schema import Limits

_members = msgspec.json.Decoder(dict[str, msgspec.Raw])
_items = msgspec.json.Decoder(list[msgspec.Raw])
_SPLIT = "Split the bundle, or raise the limit."


class Unreadable(Exception):
    def __init__(self, rule: str, pointer: str, message: str) -> None:
        self.finding = finding(rule, pointer, None, message)


def too_large(limits: Limits) -> Finding:
    message = f"The manifest is larger than {limits.max_manifest_bytes} bytes (limits.maxManifestBytes). {_SPLIT}"
    return finding("manifest-too-large", "", None, message)


def read_manifest(text: bytes, limits: Limits) -> tuple[Any, list[bytes]]:
    """The manifest, and the text of each tool."""
    if len(text) > limits.max_manifest_bytes:
        raise Unreadable("manifest-too-large", "", too_large(limits).message)
    try:
        return _read(text, limits)
    except jsontext.JsonError as error:
        deep = isinstance(error, jsontext.TooDeepError)
        rule, fix = ("too-deep", "Flatten it.") if deep else ("invalid-json", "Send one JSON object in UTF-8.")
        raise Unreadable(rule, "", f"The manifest cannot be read as JSON: {error}. {fix}") from None


def _read(text: bytes, limits: Limits) -> tuple[Any, list[bytes]]:
    # Decoding holds the interpreter lock, so a large manifest is cut into tools and decoded in pieces.
    max_depth = limits.max_json_depth
    if not jsontext.without_bom(text).lstrip().startswith(b"{"):
        return jsontext.decode(text, max_depth), []
    members = {key: bytes(raw) for key, raw in jsontext.decode_with(_members, text, max_depth).items()}
    tools = None
    if members.get("tools", b"").startswith(b"["):
        pieces = jsontext.decode_with(_items, members.pop("tools"), max_depth)
        if len(pieces) > limits.max_tools:
            message = f"The manifest has over {limits.max_tools} tools (limits.maxTools). {_SPLIT}"
            raise Unreadable("too-many-tools", "/tools", message)
        tools = [bytes(piece) for piece in pieces]
    document = _present({key: jsontext.decode(raw, max_depth, outer_depth=1) for key, raw in members.items()})
    if tools is not None:
        document["tools"] = [_tool(jsontext.decode(tool, max_depth, outer_depth=2)) for tool in tools]
    return document, tools or []


def _tool(tool: Any) -> Any:
    """Inside a schema null is a value, so schemas are left as they are."""
    if not isinstance(tool, dict):
        return tool
    return {
        key: value if key.endswith("Schema") else _present(value) for key, value in tool.items() if value is not None
    }


def _present(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _present(member) for key, member in value.items() if member is not None}
    return [_present(item) for item in value] if isinstance(value, list) else value
