"""Keeps what a model must read of an operation short, without changing which calls are accepted."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Raw

from bundlegate.catalog.admission.selection import letters_of
from bundlegate.core import jsontext
from bundlegate.schemas.walking import Schema, walk
from bundlegate.sources.openapi.keywords import NOTES

_NULL = {"type": "null"}
_WORD = re.compile(r"[^\W_]+")
_SMALL_WORDS = frozenset(["a", "an", "the", "of", "for", "to", "in", "by"])
_START_LENGTH = 200


def respells(title: object, name: str) -> bool:
    """Whether a title says nothing but a name, as `Flow Id` does for `flow_id`."""
    return type(title) is str and letters_of(title) == letters_of(name)


def adds_nothing(summary: str, name: str, details: str) -> bool:
    """Whether the tool's name and the start of its details have each word that counts in its summary."""
    said = letters_of(name + details[:_START_LENGTH])
    words = [word for word in _WORD.findall(summary.casefold()) if word not in _SMALL_WORDS]
    return details.startswith(summary) or (bool(details) and all(word in said for word in words))


def without_title(schema: Any, name: str) -> Any:
    """Gives a copy without a title that respells the name, or else the same schema."""
    if type(schema) is dict and "title" in schema and respells(schema["title"], name):
        return {key: value for key, value in schema.items() if key != "title"}
    return schema


def listed_entry(tool: bytes, parameters: Collection[str], *, is_read: bool) -> bytes:
    """Gives a tool's entry for tools/list. Calls are checked against the full schema, and not against this one."""
    entry = jsontext.MEMBERS.decode(tool)
    del entry["_meta"]
    entry.pop("title", None)  # the name and the description have its words
    hints = _without(entry.pop("annotations"), "readOnlyHint", b"false")  # that is MCP's default
    # A model gives the arguments that are listed. If it invents one, the refusal names it.
    schema = _without(entry["inputSchema"], "additionalProperties", b"false")
    if b'{"type":"null"}' in tool:
        schema = _without_null_branches(jsontext.verbatim(jsontext.encode(schema)), parameters, is_read=is_read)
    return jsontext.encode({**entry, "inputSchema": schema, **({"annotations": hints} if hints else {})})


def _without(holder: Raw, name: str, value: bytes) -> dict[str, Any]:
    return {key: text for key, text in jsontext.MEMBERS.decode(holder).items() if key != name or bytes(text) != value}


def _without_null_branches(root: Schema, parameters: Collection[str], *, is_read: bool) -> Schema:
    """Drops each null that only means "left out".

    That is the meaning of null for an optional parameter, and for an optional member anywhere in a read. In the body of
    a write, null may clear a field.
    """
    for holder in [node for _, node in walk(root)] if is_read else [root]:
        for name, member in holder.get("properties", {}).items():
            is_parameter = holder is root and name in parameters
            if type(member) is not dict or name in holder.get("required", ()):
                continue
            # In a body, null differs from a default that is not null.
            if is_parameter or (is_read and member.get("default") is None):
                _drop_null(member)
    return root


def _drop_null(schema: Schema) -> None:
    branches = schema.get("anyOf", ())
    if _NULL not in branches or not (others := [branch for branch in branches if branch != _NULL]):
        return
    if schema.get("default") is None:
        schema.pop("default", None)
    if len(others) == 1 and type(others[0]) is dict and NOTES.issuperset(schema.keys() - {"anyOf"}):
        del schema["anyOf"]
        schema.update(others[0] | schema)
    else:
        schema["anyOf"] = others
