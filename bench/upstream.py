"""What nginx cannot stand in for. Arguments: the port, and the files with the reply and with a manifest.

It is a Tool Service under /tools, /slow (50 ms) and /progress, and an MCP server at /mcp, /handshake and /events.
"""

import asyncio
import itertools
import sys
from pathlib import Path
from typing import Any

import uvicorn
from msgspec.json import decode, encode

REPLY = Path(sys.argv[2]).read_bytes()
TOOLS = [{k: v for k, v in tool.items() if k != "_meta"} for tool in decode(Path(sys.argv[3]).read_bytes())["tools"]]
STEPS = b"".join(b'event: progress\ndata: {"progress":%d,"total":10}\n\n' % step for step in range(10))
JSON, EVENTS = b"application/json", b"text/event-stream"
HELLO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "upstream", "version": "1"}}
HINTS = {"resultType": "complete", "ttlMs": 60_000, "cacheScope": "public"}
CALLED = {"content": [{"type": "text", "text": REPLY.decode()}], "isError": False}
RESULTS = {
    True: {
        "server/discover": encode(HELLO | HINTS | {"supportedVersions": ["2026-07-28"]}),
        "tools/list": encode({"tools": TOOLS} | HINTS),
        "tools/call": encode(CALLED | {"resultType": "complete"}),
    },
    False: {
        "initialize": encode(HELLO | {"protocolVersion": "2025-11-25"}),
        "tools/list": encode({"tools": TOOLS}),
        "tools/call": encode(CALLED),
    },
}
"""By whether the server is stateless."""
session_numbers = itertools.count()


def mcp_reply(path: str, message: dict) -> tuple[int, bytes, bytes, list]:
    if "id" not in message:
        return 202, JSON, b"", []
    result = RESULTS[path == "/mcp"].get(message["method"])
    outcome = b'"result":' + result if result else b'"error":{"code":-32601,"message":"Method not found"}'
    body = b'{"jsonrpc":"2.0","id":%b,%b}' % (encode(message["id"]), outcome)
    session = [(b"mcp-session-id", b"%d" % next(session_numbers))] if message["method"] == "initialize" else []
    if path == "/events":
        return 200, EVENTS, b"event: message\ndata: %b\n\n" % body, session
    return 200, JSON, body, session


async def app(scope: Any, receive: Any, send: Any) -> None:
    path, request = scope["path"], (await receive())["body"]
    status, media_type, body, headers = 200, JSON, REPLY, []
    if scope["method"] != "POST":
        status, body = 405, b""
    elif path.startswith("/slow"):
        await asyncio.sleep(0.05)
    elif path.startswith("/progress"):
        media_type, body = EVENTS, STEPS + b"event: result\ndata: %b\n\n" % encode(CALLED)
    elif not path.startswith("/tools"):
        status, media_type, body, headers = mcp_reply(path, decode(request))
    headers += [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(app, port=int(sys.argv[1]), http="zttp", lifespan="off", log_level="warning", access_log=False)
