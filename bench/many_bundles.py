"""What a change costs callers in a large deployment: 10,000 tools in 200 bundles, and 64 sets of scopes."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from bench.load import Job, request_for, wait_until_idle
from bench.rig import Rig, Server
from bench.scale import enlarged, slowest_call

_BUNDLES, _TOOLS, _SCOPES, _CHANGED = 200, 50, 6, 10


def _deployment(rig: Rig, tools: list[dict]) -> Server:
    scopes = [f"s{bit}" for bit in range(_SCOPES)]
    settings = {
        "auth": {
            "tokens": [
                {"subject": f"c{n}", "token": f"t{n}", "scopes": [s for bit, s in enumerate(scopes) if n >> bit & 1]}
                for n in range(2**_SCOPES)
            ]
        },
        "bundles": [],
        "views": [],
        "access": [],
        "rateLimits": [],
    }
    for number in range(len(tools) // _TOOLS):
        id_, glob = f"b{number}", f"b{number}.*"
        settings["bundles"].append(
            {"id": id_, "manifestUrl": _published(rig, tools, number, 0), "baseEndpoint": f"{rig.origin}/tools"}
        )
        settings["views"].append({"path": f"/{id_}", "include": [glob], "portableNames": number % 2 == 1})
        settings["access"].append({"tools": [glob], "scopes": [scopes[number % _SCOPES]]})
        settings["rateLimits"].append({"tools": [glob], "calls": 1_000_000, "perSeconds": 1})
    return rig.gateway(admin={"port": 0}, refreshIntervalMillis=3_600_000, **settings)


def _published(rig: Rig, tools: list[dict], number: int, revision: int) -> str:
    own = [
        {**tool, "name": f"b{number}.{tool['name'][:58]}"} for tool in tools[number * _TOOLS : (number + 1) * _TOOLS]
    ]
    own[0]["description"] += f" Revision {revision}."
    return rig.publish(f"b{number}.json", {"bundleId": f"b{number}", "tools": own})


def changes(rig: Rig, rounds: int) -> tuple[float, float]:
    """The slowest call in milliseconds while ten bundles change, and the peak in megabytes."""
    bundles = rig.scaled(_BUNDLES, least=_CHANGED)
    tools = enlarged(rig.manifest, bundles * _TOOLS, 0)["tools"]
    server = _deployment(rig, tools)
    streams = []
    for number in range(2**_SCOPES):
        streams.append(stream := rig.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60)))
        stream.sendall(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t%d\r\n\r\n" % number)
    body, headers = request_for(server, Job())
    name = f"b{[tool['name'] for tool in tools].index('list_issues') // _TOOLS}.list_issues"
    body, headers = (
        body.replace("list_issues", name),
        {**headers, "Mcp-Name": name, "Authorization": f"Bearer t{2**_SCOPES - 1}"},
    )

    def change(revision: int) -> None:
        numbers = range(bundles - _CHANGED, bundles)
        for number in numbers:
            _published(rig, tools, number, revision)
        list(pool.map(server.refresh, (f"b{number}" for number in numbers)))
        while b"list_changed" not in streams[-1].recv(65536):
            pass
        time.sleep(1)

    slowest = 0.0
    wait_until_idle(server, seconds=0.5)
    with ThreadPoolExecutor(_CHANGED + 1) as pool:
        for revision in range(1, rounds + 1):
            slowest = max(slowest, slowest_call(server, body, headers, pool.submit(change, revision)))
    return slowest * 1000, server.peak_megabytes()
