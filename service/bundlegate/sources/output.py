"""Whether a reply's value fits its tool's outputSchema."""

from typing import Any

from bundlegate.protocol.content import BadReplyError
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.validation import ToolSchema, listed

# Jackson writes null for a field that is not set. And the call has run, so its reply is worth more work than a request.
_AS_A_REPLY = Manner(drops_nulls=True, patience=8)


def checked_output(schema: ToolSchema, value: Any) -> Any:
    """The value for structuredContent: the same object, or a mended copy. Raises BadReplyError."""
    faults, checked = schema.validator.judge(value, _AS_A_REPLY)
    if faults:
        raise BadReplyError(f"does not match its outputSchema:\n{listed(faults)}")
    return checked
