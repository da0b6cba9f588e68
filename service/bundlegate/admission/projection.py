"""A tool's entry in tools/list, built from the public fields alone."""

from typing import Any

from bundlegate.jsontext import encode, value_at
from bundlegate.schemas.public_fields import public_paths
from bundlegate_contract.manifest_schema import Tool

SCHEMA_FIELDS = ("inputSchema", "outputSchema")
_NOT_DUMPED = {name for name, field in Tool.model_fields.items() if field.alias in SCHEMA_FIELDS}


def declared_fields(tool: Tool) -> dict[str, Any]:
    """All that the contract declares but the schemas. A model holds no unknown field, at any depth."""
    return tool.model_dump(by_alias=True, exclude_none=True, exclude=_NOT_DUMPED)


def public_entry(tool: Tool, received: dict[str, Any]) -> bytes:
    """Each schema is published as it was received."""
    known = declared_fields(tool) | {field: received.get(field) for field in SCHEMA_FIELDS}
    entry: dict[str, Any] = {}
    for path in public_paths():
        if (value := value_at(known, path)) is not None:
            holder = entry
            for step in path[:-1]:
                holder = holder.setdefault(step, {})
            holder[path[-1]] = value
    return encode(entry)
