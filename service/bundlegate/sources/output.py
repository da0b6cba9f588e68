"""Whether a reply's value fits its tool's outputSchema."""

from typing import Any

from bundlegate.core.payloads import Unread
from bundlegate.protocol.content import BadReplyError
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.unread_values import judge_unread
from bundlegate.schemas.validation import ToolSchema, listed

# Jackson writes null for a field that is not set. And the call has run, so its reply is worth more work than a request.
_AS_A_REPLY = Manner(drops_nulls=True, patience=8)


def checked_output(schema: ToolSchema, value: Any) -> Any:
    """The value for structuredContent: the same object, or a mended copy. Raises BadReplyError."""
    faults, checked = schema.validator.judge(value, _AS_A_REPLY)
    _require_none(faults)
    return checked


async def checked_output_text(schema: ToolSchema | None, value: Unread) -> bytes:
    """The JSON for structuredContent. Raises BadReplyError or JsonError."""
    faults, text = await judge_unread(schema.validator if schema else None, value, _AS_A_REPLY)
    _require_none(faults)
    return text


def _require_none(faults: list[Fault]) -> None:
    if faults:
        raise BadReplyError(f"does not match its outputSchema:\n{listed(faults)}")
