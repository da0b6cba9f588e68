"""What a call costs for each kind of source, beside FastMCP. All have the same service behind them."""

import contextlib
import http.client
from collections.abc import Iterator
from dataclasses import replace

from bench.load import Effort, Job, compare, request_for
from bench.rig import Rig
from bench.servers import document_of, fastmcp, gateway
from tests.support.gateway import LEGACY

SESSIONS = 1000
_IN_A_SESSION = {"Mcp-Session-Id": "bench"}


def kind_rows(rig: Rig, effort: Effort) -> Iterator[list[str]]:
    service, document = rig.upstream(), document_of(rig)
    rest = gateway(rig, {"openapiUrl": document, "baseEndpoint": service, "include": ["*"]})
    stateless = {
        "a Tool Service": gateway(rig, {"baseEndpoint": f"{service}/tools"}),
        "a REST service": replace(rest, verbatim=False),
        "a REST service, by FastMCP": fastmcp(rig, "openapi", document, service),
        "an MCP server": gateway(rig, {"mcpUrl": f"{service}/mcp"}),
        "an MCP server, by FastMCP": fastmcp(rig, "proxy", f"{service}/mcp"),
    }
    with_handshake = {
        "a Tool Service": stateless["a Tool Service"],
        "an MCP server with sessions": replace(gateway(rig, {"mcpUrl": f"{service}/handshake"}), headers=_IN_A_SESSION),
        "the same, with event streams": replace(gateway(rig, {"mcpUrl": f"{service}/events"}), headers=_IN_A_SESSION),
        "the same, by FastMCP": fastmcp(rig, "proxy", f"{service}/events"),
    }
    listing = {name: stateless[name] for name in ("a Tool Service", "an MCP server")}
    for job, servers in ((Job(), stateless), (Job(version=LEGACY), with_handshake), (Job("tools/list"), listing)):
        for name, figures in compare(rig, servers, job, effort).items():
            yield [job.method, job.version, name, f"{figures.cpu_micros:,.0f}", f"{figures.ratio:.2f}"]


def megabytes_of_sessions(rig: Rig) -> float:
    """What the peak grows by when each of SESSIONS clients has a session of its own with a server."""
    server = gateway(rig, {"mcpUrl": f"{rig.upstream()}/events"})
    body, headers = request_for(server, Job(version=LEGACY))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for number in range(rig.scaled(SESSIONS) + 1):
            connection.request("POST", "/mcp", body, headers | {"Mcp-Session-Id": str(number)})
            if b'"isError":false' not in (reply := connection.getresponse().read()):
                raise SystemExit(f"The call of client {number} failed: {reply[:300]}")
            if number == 0:
                idle = server.peak_megabytes()
    return server.peak_megabytes() - idle
