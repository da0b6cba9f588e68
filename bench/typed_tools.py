"""One typed function, as a tool of `bundlegate.toolservice` and of FastMCP."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace

from bench.load import Effort, Job, compare
from bench.rig import HERE, PEERS, Rig, Server
from tests.support.waiting import free_port

_ARGUMENTS = {"lines": [{"item": "키보드", "units": 2}, {"item": "mouse"}], "ordered": "2027-01-30"}
_REPLY = json.dumps({"units": 3, "arrives": "2027-02-02"})


def _start(rig: Rig, python: object, library: str) -> Server:
    port = free_port()
    return replace(rig.start([python, HERE / "peers/typed_tool.py", library, str(port)], port), verbatim=False)


def typed_rows(rig: Rig, effort: Effort) -> Iterator[list[str]]:
    """The service is called through a gateway, as it is in use, and the CPU time of each is taken in turn."""
    service = _start(rig, sys.executable, "bundlegate")
    origin = f"http://127.0.0.1:{service.port}"
    bundle = {"id": "typed", "manifestUrl": f"{origin}/tool-manifest", "baseEndpoint": f"{origin}/tools"}
    gateway = replace(rig.gateway(bundle), verbatim=False)
    servers = {
        "FastMCP": _start(rig, PEERS / "bin/python", "fastmcp"),
        "service": replace(gateway, process=service.process),
        "gateway": gateway,
    }
    for kind, name in (("async def", "quote_async"), ("def", "quote")):
        job = Job(params={"name": name, "arguments": _ARGUMENTS}, reply=_REPLY)
        figures = compare(rig, servers, job, effort)
        yield [f"`{kind}`", *(f"{each.cpu_micros:,.0f} ({each.ratio:.2f})" for each in figures.values())]
