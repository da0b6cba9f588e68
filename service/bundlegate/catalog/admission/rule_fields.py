"""Finds a company rule that looks for a field where no manifest has it. Such a rule would never be broken."""

import difflib
import json
from collections.abc import Iterator

from bundlegate.core.jsontext import Path, dotted
from bundlegate.schemas.contract import schema_text
from bundlegate.schemas.walking import IN_PLACE, Schema, children

_SIMILARITY = 0.85
_TOOLS = ("properties", "tools")
_TOOL = (*_TOOLS, "items")
_DEFINITIONS = {
    _TOOL: "Tool",
    (*_TOOL, "properties", "annotations"): "ToolAnnotations",
    (*_TOOL, "properties", "_meta"): "ToolMeta",
}
_OWN_FIELD = "A field of your own goes in required too, or in patternProperties."


def misplaced_fields(rules: Schema) -> Iterator[str]:
    contract = json.loads(schema_text("manifest"))
    fields: dict[Path, list[str]] = {
        at: list(contract["$defs"][name]["properties"]) for at, name in _DEFINITIONS.items()
    }
    fields[()] = list(contract["properties"])
    pending: list[tuple[Schema, Path, Path]] = [(rules, (), ())]
    for schema, path, at in pending:
        if at == _TOOLS and schema.keys() & {"properties", "required"}:
            yield f"{dotted(path)} is about the list of tools, which has no fields. Put the rule in its items."
        for steps, child in children(schema):
            if not isinstance(child, dict):
                continue
            pending.append((child, (*path, *steps), at if steps[0] in IN_PLACE else (*at, *steps)))
            if steps[0] != "properties" or at not in fields or (name := str(steps[1])) in fields[at]:
                continue
            # A mistake in a required field is noticed anyway, because every manifest then fails.
            if name in schema.get("required", ()):
                continue
            where = dotted((*path, *steps))
            if not at and name in fields[_TOOL]:
                yield f"{where} is a field of a tool. Put the rule in properties.tools.items. {_OWN_FIELD}"
            elif guesses := difflib.get_close_matches(name, fields[at], n=1, cutoff=_SIMILARITY):
                yield f"{where} is not a field of a manifest. Did you mean {guesses[0]}? {_OWN_FIELD}"
