"""One timed run of wrk. It counts only if every reply equals one that was checked first."""

import json
import statistics
import subprocess
from typing import NamedTuple

import httpx

from bench.rig import CALL, HERE, LOAD_CORE, REPLY, Rig, Server
from tests.support.gateway import STATELESS, rpc


class Figures(NamedTuple):
    cpu_micros: float
    per_second: float
    p99_millis: float


def median(runs: list[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*runs, strict=True)))


def request_for(server: Server, method: str, version: str) -> tuple[str, dict[str, str]]:
    body, headers = rpc(method, CALL if method == "tools/call" else None, version=version)
    if version == STATELESS:  # MCP Toolbox requires it, and every server gets the same request
        body["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = {"name": "bench", "version": "1"}
    standard = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return json.dumps(body), {**standard, **headers, **server.headers}


def measure(rig: Rig, server: Server, method: str, version: str, seconds: int, connections: int = 32) -> Figures:
    body, headers = request_for(server, method, version)
    reply = httpx.post(server.url, content=body, headers=headers, trust_env=False, verify=False, timeout=30)
    _check(reply, method, rig.manifest, server.verbatim)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30", "-s", HERE / "wrk.lua"]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    command += [server.url, "--", rig.write("request", body), rig.write("expected", reply.text)]
    before = server.cpu_seconds()
    output = subprocess.run(["taskset", "-c", LOAD_CORE, *command], check=True, capture_output=True, text=True).stdout
    cpu_seconds = server.cpu_seconds() - before
    requests, micros, p99_micros, bad = map(int, output.splitlines()[-1].split())
    if bad:
        raise SystemExit(f"{bad} of {requests} replies to {method} were wrong or missing.")
    return Figures(cpu_seconds * 1e6 / requests, requests * 1e6 / micros, p99_micros / 1000)


def _check(reply: httpx.Response, method: str, manifest: dict, verbatim: bool) -> None:
    is_stream = reply.headers["content-type"].startswith("text/event-stream")
    result = json.loads(reply.text.partition("data: ")[2] if is_stream else reply.text).get("result", {})
    if method == "tools/call":
        right = not result.get("isError") and _is_reply(result.get("content", []), verbatim)
    else:
        right = _listed(result.get("tools", []), verbatim) == _listed(manifest["tools"], verbatim)
    if not right:
        raise SystemExit(f"The reply to {method} is wrong: {reply.text[:300]}")


def _is_reply(content: list[dict], verbatim: bool) -> bool:
    if verbatim:
        return content == [{"type": "text", "text": REPLY}]
    return [json.loads(block["text"]) for block in content] == json.loads(REPLY)


def _listed(tools: list[dict], verbatim: bool) -> list[tuple]:
    return [(t["name"], t["description"], t["inputSchema"] if verbatim else _outline(t["inputSchema"])) for t in tools]


def _outline(schema: dict) -> tuple[dict, set]:
    descriptions = {name: each.get("description", name) for name, each in schema.get("properties", {}).items()}
    return descriptions, set(schema.get("required", ()))
