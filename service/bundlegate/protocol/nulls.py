"""Clients refuse a whole list or result over a null, where MCP's schema wants a field to be absent."""

from typing import Any

# Any other member, such as a schema, `structuredContent` or `_meta`, is the server's data, in which a null has meaning.
_MCP_PARTS = frozenset(
    ["annotations", "arguments", "completion", "content", "contents", "execution", "icons", "messages", "resource"]
)


def without_nulls(part: Any) -> Any:
    """Of a definition or a result."""
    if type(part) is list:
        return [without_nulls(item) for item in part]
    if type(part) is not dict:
        return part
    return {
        key: without_nulls(value) if key in _MCP_PARTS else value for key, value in part.items() if value is not None
    }
