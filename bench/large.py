"""What one large call costs its gateway and the other callers."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from bench.load import Job, request_for, wait_until_idle
from bench.rig import Rig, Server
from bench.scale import slowest_call
from bench.servers import gateway
from bench.sizes import ROWS, decimals, rows, sized_manifest
from tests.support.manifests import tool

_SMALL = Job(params={"name": "text", "arguments": {"value": "short"}})
_REPLY_BYTES = 15_000_000


def large_manifest() -> dict:
    manifest = sized_manifest()
    return manifest | {"tools": [*manifest["tools"], tool("reply-large", outputSchema=ROWS)]}


def _call(server: Server, body: bytes, headers: dict[str, str]) -> None:
    """It keeps only the ends of the reply, so that the other caller's thread is not held up here."""
    with httpx.stream("POST", server.url, content=body, headers=headers, trust_env=False, timeout=60) as reply:
        ends = [piece[-200:] + piece[:200] for piece in reply.iter_raw()]
    if b"isError" in (seen := ends[0] + ends[-1]) and b'"isError":false' not in seen:
        raise SystemExit(f"A large call failed: {seen}")


def _cell(rig: Rig, python: str, job: Job, rounds: int) -> str:
    server = gateway(rig, python=python)
    (body, headers), small = request_for(server, job), request_for(server, _SMALL)
    time.sleep(1)
    wait_until_idle(server)
    idle, seconds, slowest = server.peak_megabytes(), [], []
    with ThreadPoolExecutor() as pool:
        for _ in range(rounds):
            before = server.cpu_seconds()
            _call(server, body.encode(), headers)
            seconds.append(server.cpu_seconds() - before)
            slowest.append(slowest_call(server, *small, pool.submit(_call, server, body.encode(), headers)))
    megabytes = server.peak_megabytes() - idle
    server.process.kill()
    return (
        f"{statistics.median(seconds) * 1000:,.0f} ms, {megabytes:.0f} MB, {statistics.median(slowest) * 1000:,.0f} ms"
    )


def large_rows(rig: Rig, pythons: list[str], rounds: int) -> Iterator[list[str]]:
    text = rows(_REPLY_BYTES).encode()[:_REPLY_BYTES].rpartition(b",{")[0] + b"]}"
    rig.write("reply-large", text.decode())
    jobs = {
        "1 MB of decimal arguments": Job(params={"name": "decimals", "arguments": {"value": decimals(1_000_000)}}),
        "a reply of 15 MB with `outputSchema`": Job(params={"name": "reply-large", "arguments": {}}),
    }
    for name, job in jobs.items():
        yield [name, *(_cell(rig, python, job, rounds) for python in pythons)]
