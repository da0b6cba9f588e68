"""The rules for `x-mcp-header` (MCP 2026-07-28, Streamable HTTP, "Schema Extension")."""

import re
from dataclasses import dataclass

from bundlegate.core.findings import Finding, Place
from bundlegate.core.jsontext import Path, encode
from bundlegate.schemas.walking import Schema, walk

KEYWORD = "x-mcp-header"
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


@dataclass(frozen=True, slots=True)
class HeaderParam:
    header: str
    """The header's whole name, such as `Mcp-Param-Region`."""
    path: Path
    """The property that the header mirrors."""


def header_params(schema: Schema, at: Place) -> tuple[tuple[HeaderParam, ...], list[Finding]]:
    """The arguments that are mirrored in headers, and what is wrong with their declarations."""
    if KEYWORD.encode() not in encode(schema):
        return (), []
    params: dict[str, HeaderParam] = {}
    findings = []
    for path, node in walk(schema):
        if KEYWORD not in node:
            continue
        name = node[KEYWORD]
        if not path or set(path[::2]) != {"properties"}:
            problem = "is allowed only on a property that is reached from the root through `properties` alone."
        elif not isinstance(name, str) or not _TOKEN.fullmatch(name):
            problem = "must be an HTTP header name: not empty, and without spaces, colons or non-ASCII letters."
        elif not _is_primitive(node.get("type")):
            problem = "is allowed only on a property of type string, integer or boolean."
        elif name.lower() in params:
            problem = "repeats another property's header. Names must differ by more than case."
        else:
            params[name.lower()] = HeaderParam(f"Mcp-Param-{name}", path[1::2])
            continue
        findings.append(at.error("invalid-header-param", (*path, KEYWORD), problem))
    return tuple(params.values()), findings


def _is_primitive(declared: object) -> bool:
    types = [name for name in declared if name != "null"] if isinstance(declared, list) else [declared]
    return bool(types) and all(name in ("string", "integer", "boolean") for name in types)
