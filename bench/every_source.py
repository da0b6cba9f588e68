"""One program that is every kind of source, and that does with a call whatever its arguments say.

Its arguments are a folder and then a port, or `stateless` or `sessions` for an MCP server of that era on stdio. On a
port it is a Tool Service and a REST service under /tools, a Tool Service that streams its results under /streamed,
an MCP server over Streamable HTTP at /stateless and /sessions, and one over HTTP+SSE at /sse.

In a call, `reply` names a file in the folder to answer with, `seconds` delays the answer, and `ask` makes an MCP server
put a question first. The program stops waiting for answers when a file named `give-up` appears in the folder.
"""

import contextlib
import json
import queue
import sys
import threading
import time
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

Send = Callable[[bytes], None]
FOLDER = Path(sys.argv[1])
HELLO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "every-source", "version": "1"}}
HINTS = {"resultType": "complete", "ttlMs": 60_000, "cacheScope": "public"}
FORM = {"message": "Go on?", "requestedSchema": {"type": "object", "properties": {"sure": {"type": "boolean"}}}}
QUESTION = {"method": "elicitation/create", "params": FORM}
answers: dict[str, queue.Queue] = {}
streams: dict[str, Send] = {}


def encode(value: object) -> bytes:
    return json.dumps(value).encode()


def reply_to(arguments: dict, default: bytes) -> bytes:
    time.sleep(arguments.get("seconds", 0))
    return (FOLDER / arguments["reply"]).read_bytes() if "reply" in arguments else default


def is_answered(send: Send) -> bool:
    answer = answers[id_ := uuid.uuid4().hex] = queue.Queue()
    send(encode({"jsonrpc": "2.0", "id": id_, **QUESTION}))
    while not (FOLDER / "give-up").exists():
        with contextlib.suppress(queue.Empty):
            return "result" in answer.get(timeout=0.2)
    send(encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id_}}))
    return False


def call(params: dict, send: Send, stateless: bool) -> bytes:
    arguments = params["arguments"]
    if arguments.get("ask") and stateless and "inputResponses" not in params:
        return encode({"resultType": "input_required", "inputRequests": {"first": QUESTION}})
    failed = bool(arguments.get("ask")) and not stateless and not is_answered(send)
    result = reply_to(arguments, encode({"content": [{"type": "text", "text": "done"}], "isError": failed}))
    return b'{"resultType":"complete",' + result[1:] if stateless else result


def handle(message: dict, send: Send, stateless: bool) -> None:
    if "method" not in message:
        answers[message["id"]].put(message)
    if "method" not in message or "id" not in message:
        return
    results = {"ping": {}, "tools/list": {"tools": json.loads((FOLDER / "tools.json").read_bytes())}}
    if stateless:
        results["server/discover"] = HELLO | {"supportedVersions": ["2026-07-28"]}
    else:
        results["initialize"] = HELLO | {"protocolVersion": "2025-11-25"}
    if message["method"] == "tools/call":
        outcome = b'"result":' + call(message["params"], send, stateless)
    elif message["method"] in results:
        outcome = b'"result":' + encode(results[message["method"]] | (HINTS if stateless else {}))
    else:
        outcome = b'"error":{"code":-32601,"message":"Method not found"}'
    send(b'{"jsonrpc":"2.0","id":%b,%b}' % (encode(message["id"]), outcome))


def one_at_a_time(write: Callable[[bytes], object], frame: bytes) -> Send:
    lock = threading.Lock()

    def send(message: bytes) -> None:
        with lock, contextlib.suppress(OSError):  # the gateway has given the call up
            write(frame % message)

    return send


class Handler(BaseHTTPRequestHandler):
    """It speaks HTTP/1.0, so a body ends with its connection and needs no length."""

    def do_GET(self) -> None:
        if self.path != "/sse":
            return self.begin(405)
        streams[id_ := uuid.uuid4().hex] = self.begin_events()
        self.wfile.write(b"event: endpoint\ndata: /messages/%b\n\n" % id_.encode())
        self.rfile.read()

    def do_DELETE(self) -> None:
        self.begin(200)

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _, route, *rest = self.path.split("/")
        if route == "tools":
            reply = reply_to(message, b"{}")
            self.begin(200)
            self.wfile.write(reply)
        elif route == "streamed":
            self.begin_events(b"result")(reply_to(message, b'{"content":[]}'))
        elif route == "sse":
            self.begin(405)
        elif route == "messages":
            self.begin(202)
            threading.Thread(target=handle, args=(message, streams[rest[0]], False)).start()
        elif "id" not in message or "method" not in message:
            self.begin(202)
            handle(message, print, stateless=False)
        elif route == "stateless":
            self.begin(200)
            handle(message, self.wfile.write, stateless=True)
        else:
            handle(message, self.begin_events(new_session=message["method"] == "initialize"), stateless=False)

    def begin(self, status: int, media_type: str = "application/json", new_session: bool = False) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", media_type)
        if new_session:
            self.send_header("Mcp-Session-Id", uuid.uuid4().hex)
        self.end_headers()

    def begin_events(self, event: bytes = b"message", new_session: bool = False) -> Send:
        self.begin(200, "text/event-stream", new_session)
        return one_at_a_time(self.wfile.write, b"event: " + event + b"\ndata: %b\n\n")


def write_out(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


if sys.argv[2].isdigit():
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
else:
    send_line = one_at_a_time(write_out, b"%b\n")
    for line in sys.stdin.buffer:
        work = (json.loads(line), send_line, sys.argv[2] == "stateless")
        threading.Thread(target=handle, args=work, daemon=True).start()
