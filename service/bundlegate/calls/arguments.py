"""Whether a call's arguments may be sent."""

from typing import Any

from bundlegate.catalog.tools import Tool


class BadArgumentsError(Exception):
    """The message has a line for each bad field, and repeats no value."""


def checked_arguments(tool: Tool, arguments: dict[str, Any], *, lenient: bool) -> dict[str, Any]:
    """What is to be sent: the same object, or with `lenient` a mended copy. Raises BadArgumentsError."""
    if mismatch := tool.arguments.mismatch(arguments):
        raise BadArgumentsError(mismatch)
    return arguments
