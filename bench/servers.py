"""The servers that do the gateway's job for a Tool Service."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from bench import toolbox
from bench.rig import HERE, PEERS, Rig, Server
from tests.support.waiting import free_port

_PROXY = """
upstream service {{ server {service}; keepalive 256; }}
server {{
  listen 127.0.0.1:{port};
  location / {{
    proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_request_buffering off; proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;
  }}
}}
"""


def gateway(rig: Rig, bundle: dict | None = None, python: str | None = None, **settings: object) -> Server:
    """The admin port switches the metrics on, as they are in production."""
    return rig.gateway(bundle, python=python, admin={"port": 0}, **settings)


def fastmcp(rig: Rig, *arguments: str) -> Server:
    port = free_port()
    server = rig.start([PEERS / "bin/python", HERE / "peers/fast_mcp.py", str(port), *arguments], port)
    return replace(server, verbatim=False)


def document_of(rig: Rig, tools: list[dict] | None = None) -> str:
    """The URL of an OpenAPI document that has each of the tools, by default the manifest's, as a POST."""

    def operation(tool: dict) -> dict:
        schema = tool["inputSchema"]
        body = {"required": bool(schema.get("properties")), "content": {"application/json": {"schema": schema}}}
        return {"operationId": tool["name"], "description": tool["description"], "requestBody": body}

    paths = {
        f"/tools/{tool['name']}": {"post": operation(tool) | {"responses": {"200": {"description": "OK"}}}}
        for tool in tools or rig.manifest["tools"]
    }
    return rig.publish("openapi.json", {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths})


def _bare_proxy(rig: Rig) -> Server:
    port = free_port()
    rig.publish("reply_list", rig.manifest)
    return replace(rig.nginx(_PROXY.format(port=port, service=rig.origin.partition("//")[2]), port), speaks_mcp=False)


# By the name for --server: the name in the tables, and how it starts.
SERVERS: dict[str, tuple[str, Callable[[Rig], Server]]] = {
    "toolbox": ("MCP Toolbox", toolbox.start),
    "toolbox-gogc": ("MCP Toolbox, GOGC=400", lambda rig: toolbox.start(rig, gogc=400)),
    "typescript": ("TypeScript SDK", lambda rig: rig.peer("node", HERE / "peers/typescript_sdk.mjs")),
    "python": ("Python SDK", lambda rig: rig.peer(sys.executable, HERE / "peers/python_sdk.py")),
    "fastmcp": ("FastMCP", lambda rig: fastmcp(rig, "openapi", document_of(rig), rig.origin)),
    "floor": ("bare ASGI", lambda rig: rig.peer(sys.executable, HERE / "peers/floor.py")),
    "nginx": ("nginx, no MCP", _bare_proxy),
}


def start_servers(rig: Rig, names: Iterable[str], pythons: dict[str, str]) -> dict[str, Server]:
    """bundlegate always runs, and comes first, because every ratio is to it."""
    servers = {name: gateway(rig, python=python) for name, python in pythons.items()}
    return servers | {SERVERS[name][0]: SERVERS[name][1](rig) for name in names}


def version_of(python: object, distribution: str) -> str:
    program = f"import importlib.metadata as m; print(m.version({distribution!r}))"
    return subprocess.check_output([python, "-I", "-c", program], text=True).strip()


def peer_versions() -> dict[str, str]:
    typescript = json.loads((HERE.parent / "node_modules/@modelcontextprotocol/server/package.json").read_bytes())
    node = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    return {
        "MCP Toolbox": version_of(PEERS / "bin/python", "toolbox-server"),
        "TypeScript SDK": f"{typescript['version']}, on Node {node}",
        "Python SDK": version_of(sys.executable, "mcp"),
        "FastMCP": version_of(PEERS / "bin/python", "fastmcp"),
        "nginx": subprocess.getoutput("nginx -v").partition("/")[2],
    }


def package_of(python: str) -> Path | None:
    """The folder that a gateway on this interpreter is imported from."""
    command = [python, "-I", "-c", "import bundlegate; print(*bundlegate.__path__)"]
    run = subprocess.run(command, capture_output=True, text=True)
    return None if run.returncode else Path(run.stdout.strip()).resolve()
