"""A bundle for each kind of source, all served by every_source.py, and a client of either era to call them."""

import contextlib
import http.client
import json
import re
import sys
import uuid
from typing import NamedTuple

from bench.rig import HERE, LOAD_CORE, Rig, Server
from bench.servers import document_of, gateway
from bench.sizes import ROWS
from tests.support.gateway import STATELESS, rpc
from tests.support.manifests import manifest, tool
from tests.support.waiting import free_port

_INPUT = {
    "type": "object",
    "properties": {
        "value": {"type": ["array", "object", "string"], "items": {"type": "number"}},
        "reply": {"type": "string"},
        "seconds": {"type": "number"},
        "ask": {"type": "boolean"},
    },
}
HURRIED_MILLIS = 500
_TOOLS = [
    tool("work", inputSchema=_INPUT),
    tool("checked", inputSchema=_INPUT, outputSchema=ROWS),
    tool("hurried", inputSchema=_INPUT, meta={"timeoutMillis": HURRIED_MILLIS}),
]
_CAPABILITIES = {"elicitation": {}}
_ANSWER = {"action": "accept", "content": {"sure": True}}
MCP_KINDS = ("stateless", "sessions", "sse", "stdio_stateless", "stdio_sessions")
KINDS = ("service", "rest", *MCP_KINDS)


def start_sources(rig: Rig, prefix: str = "") -> tuple[Server, dict[str, dict]]:
    """Returns the sources' process and each kind's bundle. A tool's name starts with its kind, as in `sse_work`."""
    port, program = free_port(), [sys.executable, "-I", "-S", str(HERE / "every_source.py"), str(rig.folder)]
    origin = f"http://127.0.0.1:{port}"
    rig.publish("tools.json", [each | {"_meta": {}} for each in _TOOLS])

    def tool_service(id_: str, path: str) -> dict:
        tools = [each | {"name": f"{id_}_{each['name']}"} for each in _TOOLS]
        url = rig.publish(f"{id_}.json", manifest(*tools, bundle_id=id_.replace("_", "-")))
        return {"manifestUrl": url, "baseEndpoint": origin + path}

    addresses = {
        "service": tool_service(f"{prefix}service", "/tools"),
        "streamed": tool_service(f"{prefix}streamed", "/streamed"),
        "rest": {"openapiUrl": document_of(rig, _TOOLS), "baseEndpoint": origin, "include": ["*"]},
        **{kind: {"mcpUrl": f"{origin}/{kind}"} for kind in ("stateless", "sessions", "sse")},
        **{
            f"stdio_{era}": {"command": ["taskset", "-c", LOAD_CORE, *program, era], "maxSessions": 64}
            for era in ("stateless", "sessions")
        },
    }
    bundles = {}
    for kind, address in addresses.items():
        name = prefix + kind
        bundle = bundles[kind] = {"id": name.replace("_", "-"), **address}
        if "manifestUrl" not in address:
            bundle["namePrefix"] = f"{name}_"
            bundle["overrides"] = {"hurried": {"timeoutMillis": HURRIED_MILLIS}}
    return rig.start([*program, str(port)], port, LOAD_CORE), bundles


def mixed_gateway(rig: Rig, bundles: list[dict], **settings: object) -> Server:
    """Its deadline is long enough for many large calls at once on a busy machine."""
    return gateway(rig, bundles=bundles, defaultTimeoutMillis=120_000, maxTimeoutMillis=120_000, **settings)


def as_result(text: str) -> str:
    """What an MCP server answers where a service answers with this text."""
    return json.dumps({"content": [{"type": "text", "text": text}]}, ensure_ascii=False)


class Reply(NamedTuple):
    status: int
    body: bytes

    def outcome(self, least_bytes: int = 0) -> str:
        """One of `served`, `asked`, `invalid` and the name of a limit, or else the start of the reply."""
        if self.status == 413:
            return "HTTP 413"
        message = json.loads(self.body)
        result = (message[0] if isinstance(message, list) else message).get("result")
        if (result and result.get("resultType") == "input_required") or "method" in message:
            return "asked"
        if result and not result.get("isError"):
            return "served" if len(self.body) >= least_bytes else f"only {len(self.body)} bytes"
        start = self.body[:600].decode(errors="replace")
        if limit := re.search(r"\bmax(Worker|Bytes|Reply|Request|Concurrent)\w+", start):
            return f"`{limit[0]}`"
        return "invalid" if re.search("Invalid arguments|outputSchema", start) else start


def is_limit(outcome: str) -> bool:
    return outcome.startswith(("`max", "HTTP 413"))


def post(server: Server, body: bytes, headers: dict[str, str]) -> Reply:
    with _posting(server, body, headers) as response:
        return Reply(response.status, response.read())


@contextlib.contextmanager
def _posting(server: Server, body: bytes, headers: dict[str, str]):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=180)) as connection:
        with contextlib.suppress(ConnectionError):  # the gateway refuses a body that is too large before it has read it
            connection.request("POST", "/mcp", body, {"Content-Type": "application/json", **headers})
        with connection.getresponse() as response:
            yield response


def with_value(message: object, value: str) -> bytes:
    """Puts JSON text in place of the string VALUE, so that a large value is not encoded again for each call."""
    return json.dumps(message).replace('"VALUE"', value).encode()


class Caller:
    """A client that declares elicitation. It answers a source's question, or leaves when it is asked."""

    def __init__(self, server: Server, version: str, token: str) -> None:
        self._server, self._version = server, version
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        if version != STATELESS:
            hello = {"protocolVersion": version, "capabilities": _CAPABILITIES}
            message, _ = rpc("initialize", hello | {"clientInfo": {"name": "bench", "version": "1"}})
            with _posting(server, json.dumps(message).encode(), self._headers) as response:
                self._headers |= {"Mcp-Session-Id": response.headers["Mcp-Session-Id"], "MCP-Protocol-Version": version}

    def call(self, name: str, value: str = '""', *, answers: bool = True, **arguments: object) -> Reply:
        params = {"name": name, "arguments": {"value": "VALUE", **arguments}}
        reply = self._request(params, value, answers)
        if answers and b'"input_required"' in reply.body[:1000]:
            asked = json.loads(reply.body)["result"]
            params |= {"inputResponses": dict.fromkeys(asked["inputRequests"], _ANSWER)}
            return self._request(params | {key: asked[key] for key in asked.keys() & {"requestState"}}, value, answers)
        return reply

    def _request(self, params: dict, value: str, answers: bool) -> Reply:
        message, headers = rpc("tools/call", params, version=self._version, request_id=uuid.uuid4().hex)
        if self._version == STATELESS:
            message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = _CAPABILITIES
        with _posting(self._server, with_value(message, value), headers | self._headers) as response:
            if not response.headers["Content-Type"].startswith("text/event-stream"):
                return Reply(response.status, response.read())
            for data in (line.removeprefix(b"data:") for line in response if line.startswith(b"data:")):
                method = (event := json.loads(data.strip() or '{"method":""}')).get("method")
                if method is None or (method == "elicitation/create" and not answers):
                    return Reply(response.status, data)
                if method == "elicitation/create":
                    answer = {"jsonrpc": "2.0", "id": event["id"], "result": _ANSWER}
                    post(self._server, json.dumps(answer).encode(), self._headers)
        raise SystemExit(f"The stream of a call of {params['name']} ended without a result.")
