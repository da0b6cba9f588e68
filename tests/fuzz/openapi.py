"""Reads the OpenAPI documents of contract/, and judges an HTTP response by them."""

import json
from functools import cache

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012
from ruamel.yaml import YAML

from tests.support.needs import ROOT

CONTRACT = ROOT / "contract"


def document(name):
    return YAML(typ="safe").load((CONTRACT / "openapi" / f"{name}.yaml").read_text(encoding="utf-8"))


@cache
def standalone(name):
    """The document with each $ref replaced by its target. Only the contract's schemas can be referred to."""
    schemas = {path.as_uri(): json.loads(path.read_bytes()) for path in (CONTRACT / "schemas").glob("*.json")}
    return inlined(document(name), (CONTRACT / "openapi" / name).as_uri(), schemas)


def inlined(root, uri="urn:root", others=None):
    """References must not form a cycle."""
    resources = {uri: root, **(others or {})}
    registry = Registry().with_resources((key, DRAFT202012.create_resource(value)) for key, value in resources.items())
    return _inlined(root, registry.resolver(uri))


def _inlined(node, resolver):
    if isinstance(node, list):
        return [_inlined(item, resolver) for item in node]
    if not isinstance(node, dict):
        return node
    own = {key: _inlined(value, resolver) for key, value in node.items() if key not in ("$ref", "$defs", "$schema")}
    if "$ref" not in node:
        return own
    target = resolver.lookup(node["$ref"])
    return _inlined(target.contents, target.resolver) | own


def require(holds, problem):
    # Not `assert`: pytest does not rewrite this module, and `python -O` would drop the check.
    if not holds:
        raise AssertionError(problem)


def require_valid(value, schema):
    for error in Draft202012Validator(schema).iter_errors(value):
        raise AssertionError(f"the reply breaks the contract at {error.json_path}: {error.message}")


def documented_message(response, path="/mcp"):
    """Checks an unread httpx response against the public endpoint's document, and returns its first message."""
    responses = standalone("mcp-endpoint")["paths"][path][response.request.method.lower()]["responses"]
    documented = responses.get(str(response.status_code))
    require(documented, f"the status {response.status_code} is not documented")
    for name, header in documented.get("headers", {}).items():
        require(name in response.headers or not header.get("required"), f"the header {name} is missing")
    if "content" not in documented:
        require(not response.read(), "the reply must be empty")
        return None
    media_type = response.headers.get("content-type", "").partition(";")[0]
    content = documented["content"].get(media_type)
    require(content, f"the media type {media_type!r} is not documented")
    if media_type == "text/event-stream":
        message, schema = _first_event(response), content["x-event-data"]
        if message is None:
            return None
    else:
        response.read()
        message, schema = response.json() if media_type == "application/json" else response.text, content["schema"]
    require_valid(message, schema)
    return message


def _first_event(response):
    """None if the stream starts with a comment."""
    received = b""
    for chunk in response.iter_bytes():
        received += chunk
        if b"\n\n" in received:
            break
    data = [line[5:] for line in received.partition(b"\n\n")[0].split(b"\n") if line.startswith(b"data:")]
    return json.loads(b"\n".join(data)) if data else None
