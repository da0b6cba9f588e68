"""Whether a reply's value fits its tool's outputSchema."""

from typing import Any

from bundlegate.protocol.content import BadReplyError
from bundlegate.schemas.validation import ToolSchema


def checked_output(schema: ToolSchema, value: Any) -> Any:
    """The value for structuredContent: the same object, or a mended copy. Raises BadReplyError."""
    if mismatch := schema.mismatch(value):
        raise BadReplyError(f"does not match its outputSchema:\n{mismatch}")
    return value
