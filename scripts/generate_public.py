"""The schema of an entry of tools/list, from the fields that the manifest's schema marks as public."""

import json

from bundlegate.schemas.public_fields import ANNOTATION, public_fields
from bundlegate.schemas.walking import walk

FILE = "public-tool.schema.json"


def public_tool_schema(manifest: dict) -> dict:
    fields = list(public_fields(manifest))
    for name in ("name", "inputSchema"):
        if (name,) not in [field.path for field in fields]:
            raise SystemExit(f"A tool's {name} must keep {ANNOTATION}: MCP requires the field.")
    for path, node in walk(manifest):
        if node.get(ANNOTATION) and not any(node is field.schema for field in fields):
            place = "/".join(map(str, path))
            raise SystemExit(
                f"{ANNOTATION} has no effect at {place}. Put it on a field of a tool, or of a private object in one."
            )
    entry = _closed(
        f"A tool as agents see it. Written by scripts/generate from the {ANNOTATION} fields of the manifest."
    )
    for field in fields:
        holder = entry
        for step in field.path[:-1]:
            holder = holder["properties"].setdefault(step, _closed(f"The public part of {step}."))
        holder["properties"][field.path[-1]] = _published(field.schema)
        holder["required"] += [field.path[-1]] if field.required else []
    return {"$schema": manifest["$schema"], "title": "PublicTool", **entry}


def _closed(description: str) -> dict:
    return {
        "description": description,
        "type": "object",
        "required": [],
        "properties": {},
        "additionalProperties": False,
    }


def _published(field: dict) -> dict:
    """A field that is null in the manifest is absent from the list."""
    schema = json.loads(json.dumps(field).replace('"$ref": "#/', '"$ref": "manifest.schema.json#/'))
    schema = {keyword: value for keyword, value in schema.items() if not keyword.startswith("x-")}
    if isinstance(kinds := schema.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
    if len(branches := [branch for branch in schema.get("anyOf", ()) if branch != {"type": "null"}]) == 1:
        del schema["anyOf"]
        schema |= branches[0]
    return schema
