"""Decodes a manifest within the limits. A field that is null is dropped, because null means absent."""

import json
from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.core.findings import Finding, finding
from bundlegate.core.jsontext import MEMBERS
from bundlegate_contract.config_schema import Limits

_items = msgspec.json.Decoder(list[msgspec.Raw])
UNREADABLE = frozenset(["invalid-json", "too-deep", "manifest-too-large", "too-many-tools"])
"""The rules that `Unreadable` is raised with."""
_SPLIT = "Split the bundle, or raise the limit."


class Unreadable(Exception):
    def __init__(self, rule: str, pointer: str, message: str) -> None:
        self.finding = finding(rule, pointer, None, message)


def too_large(limits: Limits) -> Finding:
    message = (
        f"The manifest or document is larger than {limits.max_manifest_bytes} bytes (limits.maxManifestBytes). {_SPLIT}"
    )
    return finding("manifest-too-large", "", None, message)


def read_manifest(text: bytes, limits: Limits) -> tuple[Any, list[bytes]]:
    """Gives the decoded manifest, and the text of each tool."""
    document, tool_texts = split_manifest(text, limits)
    if tool_texts:
        document["tools"] = [read_tool(tool_text, limits) for tool_text in tool_texts]
    return document, tool_texts


def split_manifest(text: bytes, limits: Limits) -> tuple[Any, list[bytes]]:
    """Gives the manifest with an empty list of tools, and the text of each tool.

    Decoding holds the interpreter's lock, so a large manifest is decoded one tool at a time.
    """
    if len(text) > limits.max_manifest_bytes:
        raise Unreadable("manifest-too-large", "", too_large(limits).message)
    try:
        return _split(text, limits)
    except jsontext.JsonError as error:
        refusal = _not_json(error, text)
        if error.offset is not None and (place := jsontext.place_of_syntax_fault(text)):
            refusal.finding = refusal.finding.model_copy(update={"line": place[0], "column": place[1]})
        raise refusal from None


def read_tool(text: bytes, limits: Limits) -> Any:
    try:
        tool = jsontext.decode(text, limits.max_json_depth, outer_depth=2)
    except jsontext.JsonError as error:
        raise _not_json(error, text) from None
    return _tool(tool) if b"null" in text else tool


def cause_of(error: jsontext.JsonError, text: bytes) -> str:
    """Says why a text is not JSON, and recognises the common mistakes.

    For example, Windows PowerShell's `>` writes UTF-16, of which a decoder reports only a bad first character.
    """
    if not text.strip():
        return "it is empty"
    if jsontext.without_bom(text).lstrip().startswith(b"<"):
        return "it is an HTML or XML page, such as a login page"
    if jsontext.without_bom(text).lstrip().startswith((b"//", b"/*", b"```")):
        return "it starts with a comment or a Markdown fence"
    encoding = json.detect_encoding(text)
    return str(error) if encoding.startswith("utf-8") else f"it is in {encoding.upper()}, not UTF-8"


def _not_json(error: jsontext.JsonError, text: bytes) -> Unreadable:
    deep = isinstance(error, jsontext.TooDeepError)
    rule, fix = ("too-deep", "Flatten it.") if deep else ("invalid-json", "Send one JSON object in UTF-8.")
    return Unreadable(rule, "", f"The manifest cannot be read as JSON: {cause_of(error, text)}. {fix}")


def _split(text: bytes, limits: Limits) -> tuple[Any, list[bytes]]:
    max_depth = limits.max_json_depth
    if not jsontext.without_bom(text).lstrip().startswith(b"{"):
        return jsontext.decode(text, max_depth), []
    members = jsontext.decode_with(MEMBERS, text, max_depth)
    pieces = []
    if bytes(memoryview(members.get("tools", b""))[:1]) == b"[":
        pieces = jsontext.decode_with(_items, members["tools"], max_depth)
        if len(pieces) > limits.max_tools:
            message = f"The manifest has over {limits.max_tools} tools (limits.maxTools). {_SPLIT}"
            raise Unreadable("too-many-tools", "/tools", message)
        members["tools"] = msgspec.Raw(b"[]")
    head = _present({key: jsontext.decode(bytes(raw), max_depth, outer_depth=1) for key, raw in members.items()})
    return head, [bytes(piece) for piece in pieces]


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
