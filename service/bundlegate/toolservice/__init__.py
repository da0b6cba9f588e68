"""Builds Tool Services in Python: `Service` from typed functions, and `tool_service` from a written manifest."""

from typing import TYPE_CHECKING, Any

from bundlegate.toolservice.handlers import tool_service
from bundlegate.toolservice.progress import report_progress
from bundlegate.toolservice.routes import MANIFEST_PATH, TOOLS_PATH, ToolFunction, request_headers
from bundlegate.toolservice.values import DefinitionError, Raw, ToolError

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
    """Imports `Service` on first use, because it loads admission, which `tool_service` does not need."""
    if name != "Service":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bundlegate.toolservice.service import Service

    return Service
