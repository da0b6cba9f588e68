"""Derives one operation for each method and each tool.

On the single JSON-RPC path of the contract, schemathesis would hardly ever name a real tool.
"""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from jsonschema import Draft202012Validator

from tests.fuzz.openapi import inlined, standalone
from tests.support.gateway import STATELESS


@dataclass
class Operation:
    name: str
    request: dict
    result: dict | None
    """None for a message that takes no answer."""
    arguments: dict | None = None
    """A tool's inputSchema."""

    @cached_property
    def validator(self):
        return Draft202012Validator(self.request)


def operations(era, tools, offers=None):
    """`tools` are entries of tools/list. `offers` has the other lists, if a bundle is an MCP server."""
    schemas = standalone("mcp-endpoint")["components"]["schemas"]
    messages = schemas["StatelessMessage" if era == STATELESS else "HandshakeMessage"]
    for request in deepcopy(messages["oneOf"]):
        own, relayed = request.pop("x-result", None), request.pop("x-relayed-result", None)
        if not (own or relayed):
            yield Operation(request["title"], request, None)
            continue
        if not (own or offers):
            continue
        if era == STATELESS:
            _require_meta(request, deepcopy(messages["then"]["properties"]["params"]["properties"]["_meta"]))
        method = request["properties"]["method"]["const"]
        result = _of_era(relayed if offers and relayed else _closed(own), era)
        if offers:
            _name_only(offers, method, request["properties"]["params"])
        if method == "tools/call":
            yield from (_call(deepcopy(request), result, tool) for tool in tools)
        else:
            yield Operation(method, request, result)


def _require_meta(request, meta):
    # Spliced in, since the generator mutates an `if` or an `allOf` far less well than plain properties.
    meta["properties"]["io.modelcontextprotocol/protocolVersion"]["const"] = STATELESS
    params = request["properties"]["params"]
    params = next(option for option in params.get("anyOf", [params]) if option["type"] == "object")
    _require_property(params, "_meta", meta)
    _require_property(request, "params", params)


def _name_only(offers, method, params):
    """A request is served only if it names something that is listed. Each template ends with its only expression."""
    prompt = {"enum": [each["name"] for each in offers["prompts"]]}
    starts = (re.escape(each["uriTemplate"].partition("{")[0]) for each in offers["resourceTemplates"])
    listed = {"enum": [each["uri"] for each in offers["resources"]]}
    uri = {"anyOf": [listed, {"type": "string", "pattern": f"^({'|'.join(starts)})"}]}
    if method == "prompts/get":
        params["properties"]["name"] |= prompt
    elif method == "completion/complete":
        by_name, by_uri = params["properties"]["ref"]["anyOf"]
        by_name["properties"]["name"] |= prompt
        by_uri["properties"]["uri"] |= uri
    elif "uri" in params.get("properties", ()):
        params["properties"]["uri"] |= uri


def _call(request, result, tool):
    params, arguments = request["properties"]["params"], inlined(tool["inputSchema"])
    params["properties"]["name"]["const"] = tool["name"]
    if Draft202012Validator(arguments).is_valid({}):  # absent or null arguments mean {}
        params["properties"]["arguments"] = {"anyOf": [arguments, {"type": "null"}]}
    else:
        _require_property(params, "arguments", arguments)
    if "outputSchema" in tool:
        result = deepcopy(result)
        _require_property(result, "structuredContent", inlined(tool["outputSchema"]))
    return Operation(f"tools/call {tool['name']}", request, result, arguments)


def _require_property(schema, name, value):
    schema["properties"][name] = value
    schema["required"] = sorted({*schema.get("required", ()), name})


def _closed(node):
    """Parts that the contract leaves open for a Tool Service to send are closed in what the gateway sends."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    closing = {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
    return closing | {key: _closed(value) for key, value in node.items()}


def _of_era(result, era):
    """The contract has one result for both eras, in which the fields of 2026-07-28 are optional."""
    for name in {"resultType", "ttlMs", "cacheScope", "_meta"} & result["properties"].keys():
        if era == STATELESS:
            _require_property(result, name, result["properties"][name])
        else:
            del result["properties"][name]
    return result
