"""Defines search_tools and call_tool, the two tools that a view with search lists."""

import json
from collections.abc import Iterator

from bundlegate.catalog.listings import Run
from bundlegate.core.jsontext import encode
from bundlegate.schemas.contract import schema_text
from bundlegate_contract.config_schema import View

SEARCH_TOOLS, CALL_TOOL = NAMES = "search_tools", "call_tool"


def runs_of_search(views: list[View]) -> Iterator[Run]:
    """Yields both entries for each such view.

    call_tool has annotations only in a read-only view. Elsewhere clients take it for destructive, as it may be.
    """
    for view in (view for view in views if view.search):
        inputs = json.loads(schema_text("search"))["$defs"]
        search = _definition(SEARCH_TOOLS, "Search tools", inputs["SearchToolsArguments"])
        search["annotations"] = {"readOnlyHint": True, "openWorldHint": False}
        call = _definition(CALL_TOOL, "Call a tool", inputs["CallToolArguments"])
        if view.read_only:
            call["annotations"] = {"readOnlyHint": True}
        yield Run(encode([search, call])[1:-1], frozenset(), frozenset([view.path]))


def _definition(name: str, title: str, schema: dict[str, object]) -> dict[str, object]:
    return {"name": name, "title": title, "description": schema.pop("description"), "inputSchema": schema}
