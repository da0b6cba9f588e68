"""What a large manifest costs: the time to admit it, and how long a call waits meanwhile."""

import contextlib
import http.client
import itertools
import json
import statistics
import time
from concurrent.futures import Future, ThreadPoolExecutor

import httpx

from bench.load import Job, request_for, wait_until_idle
from bench.rig import Rig, Server


def enlarged(manifest: dict, size: int, revision: int) -> dict:
    """The real tools, then renamed copies of them. Every revision changes every tool."""
    tools = []
    for index, tool in zip(range(size), itertools.cycle(manifest["tools"])):
        name = tool["name"] if index < len(manifest["tools"]) else f"{tool['name'][:50]}_{index}"
        schema = {**tool["inputSchema"], "description": f"Tool {index} in revision {revision}"}
        tools.append({**tool, "name": name, "inputSchema": schema})
    return {**manifest, "revision": str(revision), "tools": tools}


def admission(rig: Rig, size: int, rounds: int) -> tuple[float, float, float]:
    """Median seconds from publishing to serving, the slowest call in milliseconds, and peak megabytes."""
    url = rig.publish("large.json", rig.manifest)
    server = rig.gateway({"manifestUrl": url}, refreshIntervalMillis=100)
    revisions = (json.dumps(enlarged(rig.manifest, size, revision)) for revision in itertools.count())
    seconds = [adopt(rig, server, next(revisions)) for _ in range(rounds)]
    slowest = 0.0
    body, headers = request_for(server, Job())
    with ThreadPoolExecutor() as pool:
        for text in list(itertools.islice(revisions, rounds)):
            adoption = pool.submit(adopt, rig, server, text, then_wait=2)
            slowest = max(slowest, slowest_call(server, body, headers, adoption))
    megabytes = server.peak_megabytes()
    server.process.kill()
    return statistics.median(seconds), slowest * 1000, megabytes


def one_change(rig: Rig, python: str, rounds: int) -> tuple[float, float]:
    """The CPU seconds until a change of one tool among 10,000 is served, and the peak in megabytes."""
    large = enlarged(rig.manifest, 10_000, 0)
    server = rig.gateway({"manifestUrl": rig.publish("large.json", large)}, python=python, admin={"port": 0})
    admin = next(json.loads(line)["url"] for line in server.log.read_text().splitlines() if "admin_listening" in line)
    seconds = []
    for revision in range(rounds):
        large["tools"][5000]["description"] = f"Revision {revision}"
        rig.publish("large.json", large)
        wait_until_idle(server)
        before = server.cpu_seconds()
        httpx.post(f"{admin}/refresh", trust_env=False, timeout=60).raise_for_status()
        seconds.append(server.cpu_seconds() - before)
    wait_until_idle(server)
    if server.log.read_text().count("manifest_adopted") != rounds + 1:
        raise SystemExit("A change of one tool was not adopted.")
    megabytes = server.peak_megabytes()
    server.process.kill()
    return statistics.median(seconds), megabytes


def slowest_call(server: Server, body: str, headers: dict[str, str], work: Future) -> float:
    """In seconds, of one caller that calls every 5 ms until the work is done."""
    slowest = 0.0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        while not work.done():
            started = time.perf_counter()
            connection.request("POST", "/mcp", body, headers)
            if b'"isError":false' not in (reply := connection.getresponse().read()):
                raise SystemExit(f"A call failed during a change: {reply[:300]}")
            slowest = max(slowest, time.perf_counter() - started)
            time.sleep(0.005)
    work.result()
    return slowest


def adopt(rig: Rig, server: Server, text: str, name: str = "large.json", then_wait: float = 0) -> float:
    with server.log.open("rb") as log:
        log.seek(0, 2)
        rig.write(name, text)
        started = time.perf_counter()
        while b"manifest_adopted" not in log.read():
            if time.perf_counter() - started > 60:
                raise SystemExit("The large manifest was not adopted.")
            time.sleep(0.01)
    seconds = time.perf_counter() - started
    time.sleep(then_wait)
    return seconds
