"""Writes a bundle's Markdown reference. It reads only the entries of tools/list, so nothing private can appear."""

from collections.abc import Iterator, Sequence
from typing import Any

from bundlegate.cli.printing import counted
from bundlegate.core.jsontext import encode
from bundlegate.core.markdown import code, table, text
from bundlegate.schemas.parameters import Row, parameter_rows, root_type
from bundlegate.schemas.public_fields import further_fields

_HINTS = {
    "readOnlyHint": "Read-only.",
    "destructiveHint": "May delete or overwrite data.",
    "idempotentHint": "Safe to repeat.",
    "openWorldHint": "Reaches outside systems.",
}


def reference(title: str, tools: Sequence[dict[str, Any]], offers: Sequence[tuple[str, dict[str, Any]]] = ()) -> str:
    """Returns the page. `offers` has the kind and the entry of each prompt, resource and template of an MCP server."""
    count = counted(len(tools), "tool") + "."
    sections = (block for tool in tools for block in _section(tool))
    return "\n\n".join([f"# {text(title)}", count, *sections, *_offers(offers)]) + "\n"


def _offers(offers: Sequence[tuple[str, dict[str, Any]]]) -> Iterator[str]:
    prompts, resources = [], []
    for kind, entry in offers:
        name, description = code(entry["name"]), text(entry.get("description", ""))
        if kind == "prompt":
            arguments = (
                code(each["name"]) + (" (required)" if each.get("required") else "")
                for each in entry.get("arguments", ())
            )
            prompts.append([name, ", ".join(arguments), description])
        else:
            resources.append([name, code(entry["uri" if kind == "resource" else "uriTemplate"]), description])
    if prompts:
        yield from ("## Prompts", table(["Prompt", "Arguments", "Description"], prompts))
    if resources:
        yield from ("## Resources", table(["Resource", "URI", "Description"], resources))


def _section(tool: dict[str, Any]) -> Iterator[str]:
    yield f"## {code(tool['name'])}"
    annotations = tool.get("annotations", {})
    title, description = tool.get("title") or annotations.get("title", ""), tool.get("description", "")
    if heading := text(title):
        yield f"**{heading}**"
    if prose := text(description):
        yield prose
    yield from (f"{code(name)}: {code(encode(value).decode())}" for name, value in further_fields(tool))
    if hints := [words for hint, words in _HINTS.items() if annotations.get(hint)]:
        yield " ".join(hints)
    yield _table("Parameter", tool["inputSchema"]) or "No declared parameters."
    if "outputSchema" in tool:
        yield from _result(tool["outputSchema"])


def _result(schema: dict[str, Any]) -> Iterator[str]:
    fields, kind = _table("Result field", schema), root_type(schema)
    if kind != "object" or not fields:
        yield f"The result is a JSON {text(kind)}."
    if fields:
        yield fields


def _table(subject: str, schema: dict[str, Any]) -> str | None:
    rows = [_cells(row) for row in parameter_rows(schema)]
    return table([subject, "Type", "Required", "Description"], rows) if rows else None


def _cells(row: Row) -> list[str]:
    facts = [f"{label}: {', '.join(map(code, values))}" for label, values in row.facts]
    notes = "<br>".join(filter(None, [text(row.description), *facts]))
    return [code(row.name), text(row.type), "yes" if row.required else "no", notes]
