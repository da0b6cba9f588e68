"""Compares what an MCP server tells clients beside its manifest."""

from collections.abc import Iterator
from typing import NamedTuple

from bundlegate.catalog.diff.change import Change, new_change, with_texts
from bundlegate.catalog.tools import Bundle
from bundlegate.core import jsontext

_IN_MANIFEST = ("name", "title", "description", "inputSchema", "outputSchema", "icons")
_HINTS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class ServerFacts(NamedTuple):
    """The parts of a bundle that are compared here. Keeping them does not keep the bundle's validators alive."""

    instructions: str
    abilities: frozenset[str]
    definitions: dict[str, bytes]
    """Each tool's entry in tools/list, by its name."""


def server_facts(bundle: Bundle) -> ServerFacts | None:
    if (server := bundle.server) is None:
        return None
    return ServerFacts(server.instructions, server.abilities, {tool.name: tool.public for tool in bundle.tools})


def changed_facts(old: ServerFacts, new: ServerFacts) -> tuple[ServerFacts, ServerFacts]:
    """Drops the text of each tool that has stayed the same. The new side keeps all names, which give the positions."""
    changed = {name: text for name, text in old.definitions.items() if new.definitions.get(name, text) != text}
    now = {name: text if name in changed else b"" for name, text in new.definitions.items()}
    return old._replace(definitions=changed), new._replace(definitions=now)


def server_changes(old: ServerFacts | None, new: ServerFacts | None) -> Iterator[Change]:
    if not (old and new):
        return
    if old.instructions != new.instructions:
        message = "The server's instructions changed."
        change = new_change("instructions-changed", "compatible", None, "/hello/instructions", message)
        yield with_texts(change, old.instructions or None, new.instructions or None)
    for ability in sorted(old.abilities - new.abilities):
        message = f"The server no longer has the capability {ability}."
        yield new_change("capability-removed", "breaking", None, "/hello/capabilities", message)
    for ability in sorted(new.abilities - old.abilities):
        message = f"The server now has the capability {ability}."
        yield new_change("capability-added", "compatible", None, "/hello/capabilities", message)
    for index, (name, definition) in enumerate(new.definitions.items()):
        if old.definitions.get(name, definition) != definition:
            before, after = _other_fields(old.definitions[name]), _other_fields(definition)
            for field in (field for field in before | after if before.get(field) != after.get(field)):
                message = f"The field {jsontext.shown(field)} of the tool changed."
                change = new_change("public-field-changed", "compatible", name, f"/tools/{index}", message)
                yield with_texts(change, before.get(field), after.get(field))


def _other_fields(definition: bytes) -> dict[str, str]:
    fields = jsontext.verbatim(definition)
    own_hints = {f"annotations.{key}": each for key, each in fields.pop("annotations", {}).items() if key not in _HINTS}
    return {
        key: jsontext.encode(each).decode() for key, each in (fields | own_hints).items() if key not in _IN_MANIFEST
    }
