"""Generates the schema of an entry of tools/list, from the fields that the manifest's schema marks as public."""

import json

from bundlegate.schemas.public_fields import ANNOTATION, MCP_FIELDS, public_fields
from bundlegate.schemas.staging import is_staged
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


def check_staging(manifest: dict) -> None:
    """Refuses a staged declaration of a public field. A staged schema restricts nothing, so anything would leak."""
    for field in public_fields(manifest):
        inner = [field.schema]
        for schema in inner:
            for node in _declarations(schema):
                if is_staged(node) and (field.path[0] in MCP_FIELDS or _may_hold_fields(node)):
                    raise SystemExit(
                        f"Staging the declaration of {'.'.join(field.path)} would publish anything in its place. "
                        "Put the staged rule in an allOf beside the declaration."
                    )
                target = manifest["$defs"].get(node.get("$ref", "").removeprefix("#/$defs/"))
                inner += [target] if target and target not in inner else []


def _declarations(schema: dict) -> list[dict]:
    return [node for path, node in walk(schema) if not {"allOf", "then", "else", "dependentSchemas"} & set(path)]


def _may_hold_fields(schema: dict) -> bool:
    return any("properties" in node or "$ref" in node for _, node in walk(schema))


def _closed(description: str) -> dict:
    return {
        "description": description,
        "type": "object",
        "required": [],
        "properties": {},
        "additionalProperties": False,
    }


def _published(field: dict) -> dict:
    """Returns a field's schema without null, because a field that is null in the manifest is left out of the list."""
    schema = json.loads(json.dumps(field).replace('"$ref": "#/', '"$ref": "manifest.schema.json#/'))
    schema = {keyword: value for keyword, value in schema.items() if not keyword.startswith("x-")}
    if isinstance(kinds := schema.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
    if len(branches := [branch for branch in schema.get("anyOf", ()) if branch != {"type": "null"}]) == 1:
        del schema["anyOf"]
        schema |= branches[0]
    return schema
