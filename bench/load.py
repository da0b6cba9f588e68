"""Timed runs of one job. A run counts only if every reply equals one that was checked first."""

import json
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx

from bench.rig import CALL, HERE, LOAD_CORE, REPLY, Rig, Server
from tests.support.gateway import STATELESS, rpc
from tests.support.waiting import eventually

_TOO_LARGE_FOR_WRK = 1_000_000
"""Calls of this size are sent one at a time, because wrk's would still be under way when a run ends."""


class Job(NamedTuple):
    method: str = "tools/call"
    version: str = STATELESS
    params: dict = CALL
    reply: str | None = REPLY
    """What the Tool Service answers. None if the call must be refused."""
    connections: int = 32


class Effort(NamedTuple):
    seconds: float
    rounds: int

    @property
    def repeats(self) -> int:
        """How often a job is run that takes seconds by itself."""
        return max(1, self.rounds // 2)

    def halved(self) -> "Effort":
        return self._replace(seconds=self.seconds / 2)


class Figures(NamedTuple):
    cpu_micros: float
    ratio: float
    """The server's CPU time divided by the first server's, within one round."""


def compare(rig: Rig, servers: Mapping[str, Server], job: Job, effort: Effort) -> dict[str, Figures]:
    """The servers take turns, so that drift hits all alike. A further round warms them up and starts their workers."""
    count = effort.rounds if rig.smoke else 1 + effort.rounds
    rounds = [[cpu_micros(rig, server, job, effort.seconds) for server in servers.values()] for _ in range(count)]
    rounds = rounds[-effort.rounds :]
    return {
        name: Figures(median(run[index] for run in rounds), median(run[index] / run[0] for run in rounds))
        for index, name in enumerate(servers)
    }


def request_for(server: Server, job: Job) -> tuple[str, dict[str, str]]:
    body, headers = rpc(job.method, job.params if job.method == "tools/call" else None, version=job.version)
    if job.version == STATELESS:  # MCP Toolbox requires it, and every server gets the same request
        body["params"]["_meta"] |= {"io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"}}
        body["params"]["_meta"] |= job.params.get("_meta", {})
    standard = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return json.dumps(body, ensure_ascii=False), {**standard, **headers, **server.headers}


def cpu_micros(rig: Rig, server: Server, job: Job, seconds: float) -> float:
    body, headers = request_for(server, job)
    url = server.url
    if not server.speaks_mcp:
        url = url.replace("/mcp", f"/tools/{job.params['name']}" if job.method == "tools/call" else "/reply_list")
    with httpx.Client(headers=headers, trust_env=False, verify=False, timeout=120) as client:
        before = server.cpu_seconds()
        reply = client.post(url, content=body)
        cpu_seconds = server.cpu_seconds() - before
    _check(reply, job, rig.manifest, server)
    if len(body) + len(reply.content) > _TOO_LARGE_FOR_WRK:
        return cpu_seconds * 1e6
    arguments = [f"-c{rig.scaled(job.connections)}", *(f"-H{name}: {value}" for name, value in headers.items())]
    arguments += [url, "--", rig.write("request", body), rig.write("expected", reply.text)]
    # A slow server gets a longer run, because the requests that are unfinished at its end count against it.
    seconds = max(seconds, min(4 * rig.scaled(job.connections) * cpu_seconds, 2 * seconds))
    for _ in range(8):
        before = server.cpu_seconds()
        requests, bad = _run_wrk(arguments, seconds)
        cpu_seconds = server.cpu_seconds() - before
        wait_until_idle(server)
        if requests or bad:
            break
        seconds *= 2  # the machine is so busy that no reply came
    if bad or not requests:
        raise SystemExit(f"{bad} of {requests} replies of {server.process.args} were wrong or missing.")
    return cpu_seconds * 1e6 / requests


def _run_wrk(arguments: list, seconds: float) -> tuple[int, int]:
    """Returns the number of replies, and of wrong ones. wrk takes only whole seconds, so a signal ends its run."""
    command = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", "-d60", "--timeout", "30", "-s", HERE / "wrk.lua", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        eventually(lambda: wrk.poll() is not None or _catches_interrupts(wrk.pid))
        time.sleep(seconds)
        wrk.send_signal(signal.SIGINT)
        output = wrk.stdout.read()
    if wrk.returncode:
        raise SystemExit(f"wrk failed: {output}")
    requests, bad = map(int, output.splitlines()[-1].split())
    return requests, bad


def _catches_interrupts(pid: int) -> bool:
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return bool(int(caught, 16) >> (signal.SIGINT - 1) & 1)


def wait_until_idle(server: Server, seconds: float = 0.02, share: float = 0.1) -> None:
    """Waits for a span of `seconds` in which the server uses less than `share` of its core."""
    for _ in range(int(60 / seconds)):
        before = server.cpu_seconds()
        time.sleep(seconds)
        if server.cpu_seconds() - before < share * seconds:
            return


def _check(reply: httpx.Response, job: Job, manifest: dict, server: Server) -> None:
    if "content-type" not in reply.headers:
        raise SystemExit(f"{server.process.args} answered with HTTP {reply.status_code}: {reply.text[:300]}")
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
