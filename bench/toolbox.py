"""The gateway's job on Google's MCP Toolbox, as far as its configuration can say it."""

import json
from dataclasses import replace

from bench.rig import CALL, PEERS, Rig, Server
from tests.support.waiting import free_port

# Its telemetry is off unless a flag turns it on.
_FLAGS = ["--disable-version-check", "--disable-reload", "--log-level", "ERROR"]
_TYPES = {"number": "float", "object": "map"}
_KEYWORDS = {"enum": "allowedValues", "minimum": "minValue", "maximum": "maxValue", "default": "default"}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def start(rig: Rig, gogc: int = 100) -> Server:
    """100 is Go's default."""
    source = {"kind": "source", "name": "service", "type": "http", "baseUrl": rig.origin}
    source |= {"allowedIpRanges": ["127.0.0.1/32"], "headers": {"Content-Type": "application/json"}}
    documents = [source, *map(_tool, rig.manifest["tools"])]
    config = rig.write("toolbox.yaml", "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in documents))
    # The package's command runs the binary as a child, whose CPU time would not be counted.
    binary, port = next(PEERS.glob("lib/*/site-packages/toolbox_server/bin/toolbox")), free_port()
    server = rig.start(["env", f"GOGC={gogc}", binary, "--config", config, "--port", str(port), *_FLAGS], port)
    return replace(server, verbatim=False)


def _tool(tool: dict) -> dict:
    schema = tool["inputSchema"]
    properties, required = schema.get("properties", {}), schema.get("required", ())
    # The template is parsed on every call, so that of the measured tool names only the arguments that are sent.
    sent = CALL["arguments"] if tool["name"] == CALL["name"] else properties
    return {
        "kind": "tool",
        "name": tool["name"],
        "description": tool["description"],
        "annotations": {hint: value for hint, value in tool.get("annotations", {}).items() if hint in _HINTS},
        "type": "http",
        "source": "service",
        "method": "POST",
        "path": f"/tools/{tool['name']}",
        "requestBody": "{" + ",".join(f'"{name}":{{{{json .{name}}}}}' for name in sent) + "}",
        "bodyParams": [_parameter(name, each) | {"required": name in required} for name, each in properties.items()],
    }


def _parameter(name: str, schema: dict) -> dict:
    """A parameter has one type, so a choice becomes its first alternative. It must have a description."""
    if "type" not in schema:
        schema = (schema.get("anyOf") or schema["oneOf"])[0] | schema
    kind = _TYPES.get(schema["type"], schema["type"])
    parameter = {"name": name, "type": kind, "description": schema.get("description", name)}
    parameter |= {theirs: schema[ours] for ours, theirs in _KEYWORDS.items() if ours in schema}
    return parameter | ({"items": _parameter(name, schema["items"])} if kind == "array" else {})
