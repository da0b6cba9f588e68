"""Compares what an MCP server tells clients beside its manifest."""

from collections.abc import Iterator

from bundlegate import jsontext
from bundlegate.catalog.tools import Bundle
from bundlegate.diff.change import Change, new_change

_IN_MANIFEST = ("name", "title", "description", "inputSchema", "outputSchema", "icons")
_HINTS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def server_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    if not (old.server and new.server):
        return
    if old.server.instructions != new.server.instructions:
        message = "The server's instructions read differently."
        yield new_change("instructions-changed", "compatible", None, "/hello/instructions", message)
    for ability in sorted(old.server.abilities - new.server.abilities):
        message = f"The server no longer has the capability {ability}."
        yield new_change("capability-removed", "breaking", None, "/hello/capabilities", message)
    for ability in sorted(new.server.abilities - old.server.abilities):
        message = f"The server now has the capability {ability}."
        yield new_change("capability-added", "compatible", None, "/hello/capabilities", message)
    earlier = {tool.name: tool.public for tool in old.tools}
    for index, tool in enumerate(new.tools):
        if earlier.get(tool.name, tool.public) != tool.public:
            before, after = _other_fields(earlier[tool.name]), _other_fields(tool.public)
            for field in (field for field in before | after if before.get(field) != after.get(field)):
                message = f"The field {jsontext.shown(field)} of the tool changed."
                yield new_change("public-field-changed", "compatible", tool.name, f"/tools/{index}", message)


def _other_fields(definition: bytes) -> dict[str, bytes]:
    fields = jsontext.verbatim(definition)
    own_hints = {f"annotations.{key}": each for key, each in fields.pop("annotations", {}).items() if key not in _HINTS}
    return {key: jsontext.encode(each) for key, each in (fields | own_hints).items() if key not in _IN_MANIFEST}
