"""Which fields of a tool are published: those that the manifest's schema marks with `x-public`.

The generator imports this, so it uses no model.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from bundlegate.core.jsontext import value_at
from bundlegate.schemas.contract import schema_text
from bundlegate.schemas.walking import Schema

ANNOTATION = "x-public"
MCP_FIELDS = ("name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons")
"""The reference and the console each have a place of their own for these fields."""


class PublicField(NamedTuple):
    path: tuple[str, ...]
    schema: Schema
    required: bool


@cache
def public_paths() -> tuple[tuple[str, ...], ...]:
    return tuple(field.path for field in public_fields(json.loads(schema_text("manifest"))))


def title_of(entry: dict[str, Any]) -> str:
    return str(entry.get("title") or (entry.get("annotations") or {}).get("title") or "")


def further_fields(entry: dict[str, Any]) -> list[tuple[str, Any]]:
    """The name and the value of each field that a contract has added to this entry of tools/list."""
    paths = (path for path in public_paths() if path[0] not in MCP_FIELDS)
    return [(".".join(path), value) for path in paths if (value := value_at(entry, path)) is not None]


def public_fields(manifest: Schema) -> Iterator[PublicField]:
    """The fields come in the schema's order. A field is published with all that is declared inside it."""
    return _marked(manifest, manifest["$defs"]["Tool"], (), required=True, passed=())


def _marked(
    manifest: Schema, holder: Schema, path: tuple[str, ...], *, required: bool, passed: tuple[str, ...]
) -> Iterator[PublicField]:
    for name, field in holder.get("properties", {}).items():
        is_required = required and name in holder.get("required", ())
        if field.get(ANNOTATION):
            yield PublicField((*path, name), field, is_required)
            continue
        for branch in field.get("anyOf", [field]):
            if (reference := branch.get("$ref", "")) not in passed or not reference:
                inner = manifest["$defs"].get(reference.removeprefix("#/$defs/"), branch)
                yield from _marked(manifest, inner, (*path, name), required=is_required, passed=(*passed, reference))
