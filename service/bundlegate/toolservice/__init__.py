"""Tool Services in Python: `Service` makes one of typed functions, and `tool_service` of a manifest that you wrote."""

from typing import TYPE_CHECKING, Any

from bundlegate.toolservice.handlers import tool_service
from bundlegate.toolservice.progress import report_progress
from bundlegate.toolservice.replies import DefinitionError, Raw, ToolError
from bundlegate.toolservice.routes import MANIFEST_PATH, TOOLS_PATH, ToolFunction, request_headers

if TYPE_CHECKING:
    from bundlegate.toolservice.service import Service

__all__ = [
    "MANIFEST_PATH",
    "TOOLS_PATH",
    "DefinitionError",
    "Raw",
    "Service",
    "ToolError",
    "ToolFunction",
    "report_progress",
    "request_headers",
    "tool_service",
]


def __getattr__(name: str) -> Any:
    """`Service` brings admission with it, which a service with a manifest of its own has no use for."""
    if name != "Service":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bundlegate.toolservice.service import Service

    return Service
