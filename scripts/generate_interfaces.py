"""Makes the reference's page for one of the contract's OpenAPI documents, whose descriptions are Markdown already."""

import re
from collections.abc import Iterator

from generate_fields import allowed_values, field_table, fields_of

from bundlegate.core.markdown import code, table

_METHODS = ("get", "post", "delete", "options")
# The fields of these are many, and have a page of their own or MCP's specification.
_DESCRIBED_ELSEWHERE = ("manifest", "mcp")


def interface_page(document: dict, schemas: dict[str, dict]) -> Iterator[str]:
    yield from (f"# {document['info']['title']}", document["info"]["description"])
    for path, item in document["paths"].items():
        for method in (key for key in item if key in _METHODS):
            operation = item[method]
            yield f"## {method.upper()} {path}"
            yield f"{operation['summary']}."
            yield from filter(None, (item.get("description"), operation.get("description")))
            given = [_resolved(document, each) for each in item.get("parameters", []) + operation.get("parameters", [])]
            if rows := [_parameter_row(each) for each in given]:
                yield table(["Parameter", "In", "Meaning"], rows)
            if body := operation.get("requestBody", {}).get("description"):
                yield f"Body: {body}"
            yield table(["Response", "Meaning"], _response_rows(document, operation["responses"]))
    for name in dict.fromkeys(re.findall(r"\.\./schemas/([\w-]+)\.schema\.json'", repr(document))):
        if name not in _DESCRIBED_ELSEWHERE:
            yield from (f"## {name}.schema.json", schemas[name]["description"])
            yield field_table(fields_of(schemas[name]).items())


def _parameter_row(parameter: dict) -> list[str]:
    words = parameter.get("description", "") + allowed_values(parameter.get("schema", {}))
    return [code(parameter["name"]), parameter["in"], words]


def _response_rows(document: dict, responses: dict) -> Iterator[list[str]]:
    for status, given in responses.items():
        response, label = _resolved(document, given), "any other" if status == "default" else status
        yield [label, response["description"]]
        for name, header in response.get("headers", {}).items():
            if "description" in header:
                yield [f"{label}, header {code(name)}", header["description"]]
        for media_type, content in response.get("content", {}).items():
            schema = content.get("schema", {})
            if words := schema.get("description"):
                yield [f"{label}, {code(media_type)}", words]
            elif found := re.fullmatch(r"\.\./schemas/([\w.-]+)", schema.get("$ref", "")):
                yield [f"{label}, {code(media_type)}", f"The body is as {code(found[1])} defines it."]


def _resolved(document: dict, node: dict) -> dict:
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return _resolved(document, document["components"][kind][name]) | node
