"""The servers that the part `peers` compares."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import toolbox
from bench.rig import HERE, Rig, Server
from tests.support.issuer import Issuer, bearer
from tests.support.service import MockService


def _gateway(rig: Rig, python: str = sys.executable, **settings: object) -> Server:
    return rig.gateway(python=python, admin={"port": 0}, **settings)


def _with_jwt(rig: Rig) -> Server:
    issuer = Issuer(MockService())
    rig.callback(issuer.service.stop)
    return replace(_gateway(rig, **issuer.settings()), headers=bearer(issuer.token()))


# By the name for --server: the name in the tables, and how it starts.
SERVERS: dict[str, tuple[str, Callable[[Rig], Server]]] = {
    "bundlegate": ("bundlegate", _gateway),
    "jwt": ("bundlegate with JWT", _with_jwt),
    "toolbox": ("MCP Toolbox", toolbox.start),
    "toolbox-gogc": ("MCP Toolbox with GOGC=400", lambda rig: toolbox.start(rig, gogc=400)),
    "python": ("Python SDK", lambda rig: rig.peer(sys.executable, HERE / "peers/python_sdk.py")),
    "typescript": ("TypeScript SDK", lambda rig: rig.peer("node", HERE / "peers/typescript_sdk.mjs")),
    "floor": ("bare ASGI floor", lambda rig: rig.peer(sys.executable, HERE / "peers/floor.py")),
}


def start_servers(rig: Rig, names: tuple[str, ...], baseline: str | None) -> dict[str, Server]:
    """bundlegate always runs, and comes first, because every ratio is to it."""
    servers = {"bundlegate": _gateway(rig)}
    if baseline:
        servers["baseline"] = _gateway(rig, baseline)
    for name, (label, start) in SERVERS.items():
        if label not in servers and name in (names or SERVERS):
            servers[label] = start(rig)
    return servers


def package_of(python: str) -> Path | None:
    """The folder that a gateway on this interpreter is imported from."""
    command = [python, "-I", "-c", "import bundlegate; print(*bundlegate.__path__)"]
    run = subprocess.run(command, capture_output=True, text=True)
    return None if run.returncode else Path(run.stdout.strip()).resolve()
