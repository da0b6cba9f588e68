"""Makes the reference's tables of a JSON Schema's fields."""

import json
import re
from collections.abc import Iterable, Iterator

from bundlegate.core.markdown import code, table, text

Fields = dict[str, dict]
# This finds what is set as code: camelCase and dotted names, paths, routes, templates such as
# {baseEndpoint}/{name}, and whatever stands in backquotes.
_LITERAL = re.compile(
    r'(`[^`]+`|"[A-Z]+ [*/][^"]*"|/\.well-known/[\w.-]*\w|\bdocs/[\w/.-]*\w|'
    r"\{\S+\}|(?<![\w/])/\w+(?:/\w+)*|\b[\w+]+://|(?<!\w)_?[a-z]+(?:[A-Z_][a-zA-Z]+|\.[a-z]+)+)"
)


def fields_of(schema: dict) -> Fields:
    """Gives every field by its whole path. In a path, `a[]` is each item of a list, and `a.*` each value of a map."""
    return dict(_fields(schema, schema, "", ()))


def _fields(root: dict, schema: dict, prefix: str, trail: tuple[str, ...]) -> Iterator[tuple[str, dict]]:
    if (reference := schema.get("$ref", "")).startswith("#/$defs/") and reference not in trail:
        yield from _fields(root, root["$defs"][reference.rpartition("/")[2]], prefix, (*trail, reference))
    for name, field in schema.get("properties", {}).items():
        path = f"{prefix}.{name}".removeprefix(".")
        yield path, field | {"is_required": name in schema.get("required", ()), "enum": _choices(root, field)}
        yield from _fields(root, field, path, trail)
    inner = [("[]", schema.get("items")), (".*", schema.get("additionalProperties"))]
    for step, part in [*inner, *(("", branch) for branch in schema.get("anyOf", ()))]:
        if isinstance(part, dict):
            yield from _fields(root, part, prefix + step, trail)


def _choices(root: dict, field: dict) -> list:
    """Gives the values that a field, or each of its items, is limited to."""
    if (reference := field.get("$ref", "")).startswith("#/$defs/"):
        return _choices(root, root["$defs"][reference.rpartition("/")[2]])
    return _choices(root, field["items"]) if isinstance(field.get("items"), dict) else field.get("enum", [])


def field_table(fields: Iterable[tuple[str, dict]], heading: str = "Field") -> str:
    rows = list(fields)
    if heading == "Field" and not any("default" in it for _, it in rows):
        cells = ([code(path), "yes" if it["is_required"] else "no", meaning(it)] for path, it in rows)
        return table([heading, "Required", "Meaning"], cells)
    return table([heading, "Default", "Meaning"], ([code(path), _default(it), meaning(it)] for path, it in rows))


def _default(field: dict) -> str:
    default = field.get("default")
    if default in (None, "", [], {}):
        return "required" if field["is_required"] else "not set"
    shown = code(default if isinstance(default, str) else json.dumps(default))
    return f"{shown} ({default >> 20} MiB)" if type(default) is int and default and default % 2**20 == 0 else shown


def meaning(field: dict) -> str:
    return with_code(field.get("description", "") + _bounds(field)) + allowed_values(field)


def _bounds(field: dict) -> str:
    if field.keys() >= {"minimum", "maximum"}:
        return f" From {field['minimum']:,} to {field['maximum']:,}."
    return f" At least {field['minimum']:,}." if field.get("minimum", 0) > 1 else ""


def allowed_values(schema: dict) -> str:
    values = [code(value) for value in schema.get("enum", ()) if isinstance(value, str)]
    return f" The values are {', '.join(values[:-1])} and {values[-1]}." if len(values) > 1 else ""


def with_code(words: str, literal: re.Pattern[str] = _LITERAL) -> str:
    """Escapes the words for Markdown, and sets whatever `literal` matches as code."""
    pieces = literal.split(words)
    # `text` strips its input, so a placeholder stands in for each literal and keeps the spaces around it.
    marked = text("".join("\ue000" if index % 2 else piece for index, piece in enumerate(pieces)))
    literals = iter(pieces[1::2])
    return re.sub("\ue000", lambda _: code(next(literals).strip("'`")), marked)
