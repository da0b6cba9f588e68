"""The MCP servers to fuzz through a gateway. Unlike an SDK, they agree to any request that reaches them."""

import json

from tests.fuzz.fixture import TOOLS
from tests.support.gateway import LEGACY, STATELESS
from tests.support.service import Answer

_OWN = {"_meta": {"example.com/own": None}, "title": None}
_TEXT = {"type": "text", "text": "안녕", "annotations": None}
_PLAIN = {
    "name": "plain",
    "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "default": None},
    "annotations": {"readOnlyHint": None},
    "icons": [{"src": "data:,", "sizes": None}],
}
_RESULTS = {
    "initialize": {"protocolVersion": LEGACY},
    "server/discover": {"supportedVersions": [STATELESS]},
    "tools/list": {"tools": [{"name": "claim", "inputSchema": TOOLS[1]["inputSchema"]}, _PLAIN | _OWN]},
    "tools/call": {"content": [_TEXT], "structuredContent": {"content": {"a": None}}, **_OWN},
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": None}], **_OWN}]},
    "prompts/get": {"messages": [{"role": "user", "content": _TEXT}], **_OWN},
    "resources/list": {"resources": [{"name": "note", "uri": "fuzz:note", **_OWN}]},
    "resources/templates/list": {"resourceTemplates": [{"name": "row", "uriTemplate": "fuzz:rows/{id}", **_OWN}]},
    "resources/read": {"contents": [{"uri": "fuzz:note", "text": "안녕", "mimeType": None}], **_OWN},
    "completion/complete": {"completion": {"values": ["a"], "total": None}, **_OWN},
}
_QUESTIONS = {"roots": {"method": "roots/list"}}
_UNKNOWN = {"code": -32601, "message": "No such method."}
_CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "completions": {}, "logging": {}}


def _server(lab, result_of):
    """Its bundle, and a list of the requests that have reached it."""
    service, requests = lab.service(), []

    def respond(seen):
        if seen.method != "POST":
            return Answer(status=405)
        if "id" not in (request := json.loads(seen.body)):
            return Answer(status=202)
        requests.append(request)
        outcome = {"error": _UNKNOWN} if (result := result_of(request)) is None else {"result": result}
        return {"jsonrpc": "2.0", "id": request["id"], **outcome}

    service.routes["/mcp"] = respond
    return {"id": "server", "mcpUrl": f"{service.url}/mcp"}, requests


def _usual(request):
    is_hello = request["method"] in ("initialize", "server/discover")
    return _RESULTS.get(request["method"], {}) | ({"capabilities": _CAPABILITIES} if is_hello else {})


def fixture_server(lab):
    """It speaks both eras, and has all that a server can have."""
    return _server(lab, _usual)


def asking_server(lab):
    """It speaks 2026-07-28 alone. Its tool `ask` wants the caller's roots."""

    def result_of(request):
        if request["method"] == "tools/list":
            return {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]}
        if request["method"] == "tools/call" and "inputResponses" not in request["params"]:
            return {"resultType": "input_required", "inputRequests": _QUESTIONS, "requestState": None}
        return None if request["method"] == "initialize" else _usual(request)

    return _server(lab, result_of)
