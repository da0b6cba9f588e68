"""Timed runs of one job. A run counts only if every reply equals one that was checked first."""

import json
import statistics
import subprocess
import time
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from bench.rig import CALL, HERE, LOAD_CORE, REPLY, Rig, Server
from tests.support.gateway import STATELESS, rpc

_TOO_LARGE_FOR_WRK = 1_000_000
"""Its requests would still be under way when a run ends."""


class Job(NamedTuple):
    method: str = "tools/call"
    version: str = STATELESS
    params: dict = CALL
    reply: str | None = REPLY
    """What the Tool Service answers. None if the call must be refused."""
    connections: int = 32


class Effort(NamedTuple):
    seconds: int
    rounds: int


class Figures(NamedTuple):
    cpu_micros: float
    per_second: float
    p99_millis: float
    ratio: float = 1
    """Of its CPU time to the first server's, within one round."""


def median(runs: list[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*runs, strict=True)))


def compare(rig: Rig, servers: Mapping[str, Server], job: Job, effort: Effort) -> dict[str, Figures]:
    """The first round warms up, and the servers take turns so that drift hits all alike."""
    lengths = [1, *[effort.seconds] * effort.rounds]
    rounds = [[measure(rig, server, job, seconds) for server in servers.values()] for seconds in lengths][1:]
    return {
        name: median([run[index]._replace(ratio=run[index].cpu_micros / run[0].cpu_micros) for run in rounds])
        for index, name in enumerate(servers)
    }


def request_for(server: Server, job: Job) -> tuple[str, dict[str, str]]:
    body, headers = rpc(job.method, job.params if job.method == "tools/call" else None, version=job.version)
    if job.version == STATELESS:  # MCP Toolbox requires it, and every server gets the same request
        body["params"]["_meta"] |= {"io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"}}
        body["params"]["_meta"] |= job.params.get("_meta", {})
    standard = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return json.dumps(body, ensure_ascii=False), {**standard, **headers, **server.headers}


def measure(rig: Rig, server: Server, job: Job, seconds: int) -> Figures:
    body, headers = request_for(server, job)
    url = server.url
    if not server.speaks_mcp:
        url = url.replace("/mcp", f"/tools/{job.params['name']}" if job.method == "tools/call" else "/reply-list")
    with httpx.Client(headers=headers, trust_env=False, verify=False, timeout=120) as client:
        before, started = server.cpu_seconds(), time.perf_counter()
        reply = client.post(url, content=body)
        cpu_seconds, wall_seconds = server.cpu_seconds() - before, time.perf_counter() - started
    _check(reply, job, rig.manifest, server)
    if len(body) + len(reply.content) > _TOO_LARGE_FOR_WRK:
        return Figures(cpu_seconds * 1e6, 1 / wall_seconds, wall_seconds * 1000)
    command = ["wrk", "-t1", f"-c{job.connections}", f"-d{seconds}", "--timeout", "30", "-s", HERE / "wrk.lua"]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    command += [url, "--", rig.write("request", body), rig.write("expected", reply.text)]
    before = server.cpu_seconds()
    output = subprocess.run(["taskset", "-c", LOAD_CORE, *command], check=True, capture_output=True, text=True).stdout
    cpu_seconds = server.cpu_seconds() - before
    requests, micros, p99_micros, bad = map(int, output.splitlines()[-1].split())
    if bad or not requests:
        raise SystemExit(f"{bad} of {requests} replies of {server.process.args} were wrong or missing.")
    wait_until_idle(server)
    return Figures(cpu_seconds * 1e6 / requests, requests * 1e6 / micros, p99_micros / 1000)


def wait_until_idle(server: Server) -> None:
    """A slow server is still at work on the requests that wrk gave up, and the next one has the same core."""
    for _ in range(1000):
        before = server.cpu_seconds()
        time.sleep(0.02)
        if server.cpu_seconds() - before < 0.002:
            return


def _check(reply: httpx.Response, job: Job, manifest: dict, server: Server) -> None:
    is_stream = reply.headers["content-type"].startswith("text/event-stream")
    message = json.loads(reply.text.rpartition("data: ")[2] if is_stream else reply.text)
    result = message.get("result", {}) if server.speaks_mcp else {}
    if not server.speaks_mcp:
        right = reply.is_success
    elif job.method == "tools/list":
        right = _listed(result.get("tools", []), server.verbatim) == _listed(manifest["tools"], server.verbatim)
    elif job.reply is None:
        right = result.get("isError") or "error" in message
    else:
        right = not result.get("isError") and _is_reply(result.get("content", []), job.reply, server.verbatim)
    if not right:
        raise SystemExit(f"The reply to {job.method} of {server.process.args} is wrong: {reply.text[:300]}")


def _is_reply(content: list[dict], expected: str, verbatim: bool) -> bool:
    if verbatim:
        return content == [{"type": "text", "text": expected}]
    values, wanted = [json.loads(block["text"]) for block in content], json.loads(expected)
    return values in (wanted, [wanted], [{"result": wanted}])


def _listed(tools: list[dict], verbatim: bool) -> list[tuple]:
    if verbatim:
        return [(tool["name"], tool["description"], tool["inputSchema"]) for tool in tools]
    return sorted((tool["name"], *sorted(tool["inputSchema"].get("required", ()))) for tool in tools)
