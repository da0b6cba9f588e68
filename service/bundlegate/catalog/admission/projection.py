"""Builds a tool's entry in tools/list from its public fields alone."""

from functools import cache
from typing import Any

from pydantic import BaseModel

from bundlegate.core.jsontext import encode, value_at
from bundlegate.schemas.public_fields import public_paths
from bundlegate_contract.manifest_schema import Tool

SCHEMA_FIELDS = ("inputSchema", "outputSchema")


def declared(model: Any, received: Any) -> Any:
    """Gives a value as it was received, without nulls and without the fields that its model does not declare."""
    kind: type = type(model)
    if (fields := _closed_fields(kind)) is not None:
        return {
            key: declared(getattr(model, name), value) if type(value) in (dict, list) else value
            for name, key in fields
            if (value := received.get(key)) is not None
        }
    if isinstance(model, list):
        return [declared(*pair) for pair in zip(model, received, strict=True)]
    if isinstance(model, dict):
        return {key: declared(model.get(key), value) for key, value in received.items()}
    return received


@cache
def _closed_fields(kind: type) -> list[tuple[str, str]] | None:
    """Gives each field's names in Python and in JSON, unless the model allows other fields. Asking pydantic is slow."""
    if not issubclass(kind, BaseModel) or kind.model_config.get("extra") == "allow":
        return None
    return [(name, field.alias or name) for name, field in kind.model_fields.items()]


def root_type(schema: dict[str, Any]) -> str:
    """Names the type of a schema's root, in words that can follow "a JSON"."""
    kinds = schema.get("type", "value")
    return " or ".join(kinds) if isinstance(kinds, list) else str(kinds)


def public_entry(tool: Tool, received: dict[str, Any]) -> bytes:
    known = declared(tool, received)
    entry: dict[str, Any] = {}
    for path in public_paths():
        if (value := value_at(known, path)) is not None:
            holder = entry
            for step in path[:-1]:
                holder = holder.setdefault(step, {})
            holder[path[-1]] = value
    return encode(entry)
