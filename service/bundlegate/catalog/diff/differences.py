"""Cuts two versions of a source down to the parts in which they differ, so that a comparison reads nothing else.

What an MCP server tells clients beside its manifest needs no schemas, and so it is compared here too.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec

from bundlegate.catalog.diff.change import Change, new_change, with_texts
from bundlegate.catalog.tools import Bundle
from bundlegate.core.jsontext import encode, shown, verbatim, without_bom

Names = Collection[str | None] | None
"""The names of the tools that a bundle's `include` and `exclude` publish. None stands for all tools."""
_ABSENT = msgspec.Raw(b"[]")
_IN_MANIFEST = ("name", "title", "description", "inputSchema", "outputSchema", "icons")
_HINTS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class Sending(Protocol):
    """How a source turns a call into an HTTP request. Equal values write equal requests."""

    @property
    def fixed(self) -> tuple[str, ...]:
        """The arguments that are sent although the tool's schema lacks them."""

    def path(self) -> str:
        """The whole path, without the names of its variables."""

    def body_types(self) -> tuple[str, ...]:
        """The media types of a body that is an object and of one that is a list. It is empty if there is no body."""

    def reply_type(self) -> str:
        """The media type that the request asks for."""

    def written(self, argument: str, value: Any) -> tuple[str, str]:
        """Gives the place where this value is sent, and its text there. The text is empty for a member of JSON."""


Sendings = Mapping[str, Sending]
"""The key is a tool's name. Only the tools of a REST service have an entry."""


def bindings_of(bundle: Bundle) -> dict[str, Any]:
    return {tool.name: tool.binding for tool in bundle.tools}


def sendings_of(bindings: Mapping[str, Any]) -> Sendings:
    """A binding that shapes its own requests has the method `sending`."""
    return {name: binding.sending() for name, binding in bindings.items() if hasattr(binding, "sending")}


class Excerpt(NamedTuple):
    """What one manifest has that the other lacks, still as text."""

    bundle_id: str
    endpoint: str | None
    tools: dict[int, bytes]
    """The key is the tool's position in the manifest."""
    lists: dict[str, bytes]
    """The lists of prompts, resources and templates, by their keys in the manifest."""
    sendings: Sendings


class _Manifest(msgspec.Struct, rename="camel"):
    bundle_id: str
    tools: list[msgspec.Raw]
    endpoint: str | None = None
    prompts: msgspec.Raw = _ABSENT
    resources: msgspec.Raw = _ABSENT
    resource_templates: msgspec.Raw = _ABSENT

    def lists(self) -> dict[str, msgspec.Raw]:
        return {"prompts": self.prompts, "resources": self.resources, "resourceTemplates": self.resource_templates}


class _Named(msgspec.Struct):
    name: str | None = None


def differences(
    old: bytes, new: bytes, names: tuple[Names, Names] = (None, None), sendings: tuple[Sendings, Sendings] = ({}, {})
) -> tuple[Excerpt, Excerpt]:
    """A tool that both manifests have byte for byte cannot affect any other tool, because names are unique."""
    before, after = (msgspec.json.decode(without_bom(text), type=_Manifest) for text in (old, new))
    old_tools, new_tools = ([bytes(raw) for raw in manifest.tools] for manifest in (before, after))
    in_both = set(old_tools).intersection(new_tools)
    resent = {name for name, each in sendings[0].items() if sendings[1].get(name, each) != each}
    # An edit of `include` or `exclude` adds or removes a tool whose text stays the same.
    reselected = set(names[0]).symmetric_difference(names[1]) if names[0] is not None and names[1] is not None else ()
    if differing := {*resent, *reselected}:
        in_both = {text for text in in_both if _name_in(text) not in differing}
    changed_lists = [key for key, text in before.lists().items() if text != after.lists()[key]]

    def excerpt(manifest: _Manifest, texts: list[bytes], published: Names, sent: Sendings) -> Excerpt:
        changed = {index: _name_in(text) for index, text in enumerate(texts) if text not in in_both}
        tools = {index: texts[index] for index, name in changed.items() if published is None or name in published}
        lists = {key: bytes(manifest.lists()[key]) for key in changed_lists}
        of_changed = {name: sent[name] for name in changed.values() if name in sent}
        return Excerpt(manifest.bundle_id, manifest.endpoint, tools, lists, of_changed)

    return excerpt(before, old_tools, names[0], sendings[0]), excerpt(after, new_tools, names[1], sendings[1])


def _name_in(tool: bytes) -> str:
    return msgspec.json.decode(tool, type=_Named).name or ""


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
                message = f"The field {shown(field)} of the tool changed."
                change = new_change("public-field-changed", "compatible", name, f"/tools/{index}", message)
                yield with_texts(change, before.get(field), after.get(field))


def _other_fields(definition: bytes) -> dict[str, str]:
    fields = verbatim(definition)
    own_hints = {f"annotations.{key}": each for key, each in fields.pop("annotations", {}).items() if key not in _HINTS}
    return {key: encode(each).decode() for key, each in (fields | own_hints).items() if key not in _IN_MANIFEST}
