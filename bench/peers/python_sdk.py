"""The gateway's job on the official Python SDK's low-level server, with the fastest parts around it.

Arguments: the port, the manifest's URL, the base of the tools' URLs.
"""

import asyncio
import json
import sys
import urllib.request

import aiohttp
import jsonschema_rs
import uvicorn
import uvloop
from mcp import types
from mcp.server.lowlevel import Server


async def main(port: int, manifest: dict, base: str) -> None:
    schemas = {tool["name"]: tool["inputSchema"] for tool in manifest["tools"]}
    validators = {name: jsonschema_rs.validator_for(schema, offline=True) for name, schema in schemas.items()}
    outputs = {tool["name"]: tool["outputSchema"] for tool in manifest["tools"] if "outputSchema" in tool}
    output_validators = {name: jsonschema_rs.validator_for(schema, offline=True) for name, schema in outputs.items()}
    public = [{key: value for key, value in tool.items() if key != "_meta"} for tool in manifest["tools"]]
    listing = types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in public])
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return listing

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        for error in validators[params.name].iter_errors(params.arguments or {}):
            return types.CallToolResult(content=[types.TextContent(type="text", text=error.message)], is_error=True)
        async with asyncio.timeout(10), session.post(f"{base}/{params.name}", json=params.arguments or {}) as reply:
            text = await reply.text("utf-8")
        print(json.dumps({"tool": params.name, "status": reply.status}), file=sys.stderr)
        structured = None
        if params.name in outputs:
            output_validators[params.name].validate(structured := json.loads(text))
        content = [types.TextContent(type="text", text=text)]
        return types.CallToolResult(content=content, structured_content=structured, is_error=not reply.ok)

    server = Server("peer", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=schemas.get)
    app = server.streamable_http_app(json_response=True, stateless_http=True, max_request_body_size=1 << 24)
    await uvicorn.Server(uvicorn.Config(app, port=port, http="zttp", log_level="warning", access_log=False)).serve()


if __name__ == "__main__":
    with urllib.request.urlopen(sys.argv[2]) as response:
        uvloop.run(main(int(sys.argv[1]), json.load(response), sys.argv[3]))
