"""Whether a call's arguments may be sent."""

from typing import Any, cast

from bundlegate.catalog.tools import Tool
from bundlegate.core.payloads import Unread
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.meter import Meter
from bundlegate.schemas.unread_values import judge_unread
from bundlegate.schemas.validation import listed

_STRICTLY = Manner(checks_spelling=True)
_LENIENTLY = Manner(checks_spelling=True, drops_nulls=True, reads_strings=True)


class BadArgumentsError(Exception):
    """The message has a line for each bad field, and repeats no value."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(listed(faults))
        self.faults = faults


def checked_arguments(
    tool: Tool, arguments: dict[str, Any], *, lenient: bool, shared: Meter | None = None
) -> dict[str, Any]:
    """What is to be sent: the same object, or with `lenient` a mended copy. Raises BadArgumentsError."""
    faults, checked = tool.arguments.validator.judge(arguments, _LENIENTLY if lenient else _STRICTLY, shared)
    if faults:
        raise BadArgumentsError(faults)
    return cast(dict[str, Any], checked)


async def checked_text(tool: Tool, arguments: Unread, *, lenient: bool) -> bytes:
    """The JSON that is to be sent. Raises BadArgumentsError or JsonError."""
    faults, text = await judge_unread(tool.arguments.validator, arguments, _LENIENTLY if lenient else _STRICTLY)
    if faults:
        raise BadArgumentsError(faults)
    return text
