"""Judges a message by the official MCP schema of its version."""

import json
from functools import cache

import jsonschema
import pytest

from tests.support.gateway import LEGACY, STATELESS
from tests.support.needs import outside_data

WITH_BATCHES = "2025-03-26"
VERSIONS = [WITH_BATCHES, "2025-06-18", LEGACY, STATELESS]
each_version = pytest.mark.parametrize("version", VERSIONS)
RESULTS = {
    "initialize": "InitializeResult",
    "ping": "EmptyResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "resources/subscribe": "EmptyResult",
    "resources/unsubscribe": "EmptyResult",
    "completion/complete": "CompleteResult",
    "logging/setLevel": "EmptyResult",
}


@cache
def validator(version, name):
    schema = json.loads((outside_data("data/mcp-schema") / f"{version}.json").read_bytes())
    section = "$defs" if "$defs" in schema else "definitions"
    assert name in schema[section]
    dialect = jsonschema.validators.validator_for(schema)
    return dialect({**schema, "$ref": f"#/{section}/{name}"})


def violations(version, name, value):
    return sorted(error.json_path for error in validator(version, name).iter_errors(value))


def error_violations(version, message):
    return violations(version, "JSONRPCErrorResponse" if version >= LEGACY else "JSONRPCError", message)


def checked_result(gateway, version, method, params=None, **options):
    """The envelope allows any result, so the result is also judged as that of its method."""
    message = gateway.request(method, params, version=version, **options).json()
    assert "result" in message, message
    assert violations(version, "JSONRPCResponse", message) == []
    assert violations(version, RESULTS[method], message["result"]) == [], message
    return message["result"]
