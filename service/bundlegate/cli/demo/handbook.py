"""The sample MCP server has a tool, a prompt and resources. It uses no SDK, so the demo needs no extra package."""

from typing import Any

from litestar import Litestar, Response, post

MCP_PATH = "/mcp"

_PAGES = {
    "handbook://claims": "보험금 청구는 사고일부터 3년 안에 해야 합니다. 진단서와 영수증이 필요합니다.",
    "handbook://cancellation": "청약은 보험증권을 받은 날부터 15일 안에 철회할 수 있습니다.",
}
_SEARCH = {
    "name": "search",
    "description": "업무 편람에서 낱말이 들어 있는 쪽을 찾습니다",
    "inputSchema": {
        "type": "object",
        "properties": {"word": {"type": "string", "minLength": 1, "description": "찾을 낱말 (예: 청구)"}},
        "required": ["word"],
    },
    "annotations": {"readOnlyHint": True},
}
_FIXED_RESULTS: dict[str, dict[str, Any]] = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
        "serverInfo": {"name": "handbook", "version": "1.0.0"},
    },
    "ping": {},
    "tools/list": {"tools": [_SEARCH]},
    "prompts/list": {"prompts": [{"name": "answer_customer", "description": "편람에 따라 고객에게 답합니다"}]},
    "prompts/get": {
        "messages": [{"role": "user", "content": {"type": "text", "text": "편람을 찾아본 뒤 고객에게 쉽게 답하세요."}}]
    },
    "resources/list": {"resources": [{"uri": uri, "name": uri.partition("//")[2]} for uri in _PAGES]},
}


def _outcome(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method in _FIXED_RESULTS:
        return {"result": _FIXED_RESULTS[method]}
    if method == "resources/read":
        return {"result": {"contents": [{"uri": params["uri"], "text": _PAGES[params["uri"]]}]}}
    if method == "tools/call":
        found = [f"{uri}: {text}" for uri, text in _PAGES.items() if params["arguments"]["word"] in text]
        return {"result": {"content": [{"type": "text", "text": "\n".join(found) or "찾은 쪽이 없습니다."}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def handbook_server() -> Litestar:
    @post(MCP_PATH, status_code=200)
    async def answer(data: dict[str, Any]) -> Response[Any]:
        if "id" not in data:
            return Response(b"", status_code=202)
        return Response({"jsonrpc": "2.0", "id": data["id"], **_outcome(data["method"], data.get("params") or {})})

    return Litestar([answer], openapi_config=None, debug=False, pdb_on_exception=False, logging_config=None)
