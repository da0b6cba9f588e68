"""The processes of a benchmark run. A server has one core to itself; wrk and the Tool Service share another."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import trustme

from tests.support.waiting import accepts_connections, eventually, free_port

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
"""The environment into which scripts/bench installs MCP Toolbox and FastMCP."""
SERVER_CORE, LOAD_CORE = (str(choose(os.sched_getaffinity(0))) for choose in (max, min))
CALL = {"name": "list_issues", "arguments": {"owner": "octo", "repo": "demo", "state": "OPEN", "perPage": 15}}
REPLY = json.dumps(
    [{"number": n, "title": f"계약 조회 결과 {n}", "state": "open"} for n in range(15)], ensure_ascii=False
)

_NGINX = """
daemon off; master_process off; pid {port}.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 100000000; default_type application/json; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  {servers}
}}
"""
_TOOL_SERVICE = """
  server {{
    listen 127.0.0.1:{port}; root .; etag off;
    listen 127.0.0.1:{tls_port} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location /reply- {{ error_page 405 =200 $uri; }}
    location ~ ^/tools(/reply-.*) {{ error_page 405 =200 $1; try_files $1 =404; }}
    location /tools/ {{ return 200 '{reply}'; }}
  }}
"""


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path
    headers: dict[str, str]
    verbatim: bool = True
    """False for a server that builds its own schemas, and encodes the Tool Service's JSON anew."""
    speaks_mcp: bool = True

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    def cpu_seconds(self) -> float:
        """Of all its threads. This is Linux's id for the CPU clock of another process."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


class Rig(contextlib.ExitStack):
    def __init__(self, manifest: dict) -> None:
        super().__init__()
        self.manifest = manifest
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        port = free_port()
        self.origin = f"http://127.0.0.1:{port}"
        self.manifest_url = self.publish("manifest.json", manifest)
        authority, tls_port = trustme.CA(), free_port()
        self.tls_origin = f"https://127.0.0.1:{tls_port}"
        self.authority = self.write("ca.pem", authority.cert_pem.bytes().decode())
        self.write("tls.pem", authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode())
        self.nginx(_TOOL_SERVICE.format(port=port, tls_port=tls_port, reply=REPLY), port, LOAD_CORE)

    def nginx(self, servers: str, port: int, core: str = SERVER_CORE) -> Server:
        config = self.write(f"{port}.conf", _NGINX.format(port=port, servers=servers))
        return self.start(["nginx", "-e", "stderr", "-p", self.folder, "-c", config], port, core)

    def write(self, name: str, text: str) -> Path:
        (self.folder / "next").write_bytes(text.encode())
        return (self.folder / "next").replace(self.folder / name)

    def publish(self, name: str, document: object) -> str:
        self.write(name, json.dumps(document))
        return f"{self.origin}/{name}"

    def start(self, command: list, port: int, core: str = SERVER_CORE) -> Server:
        log = self.folder / f"{port}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(["taskset", "-c", core, *command], stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)
        eventually(lambda: process.poll() is not None or accepts_connections(port), seconds=60)
        if process.poll() is not None:
            raise SystemExit(f"{command} did not start:\n{log.read_text()}")
        return Server(process, port, log, {})

    def peer(self, *command: object) -> Server:
        port = free_port()
        return self.start([*command, str(port), self.manifest_url, f"{self.origin}/tools"], port)

    def upstream(self) -> str:
        port, files = free_port(), [self.write("reply", REPLY), self.folder / "manifest.json"]
        self.start([sys.executable, HERE / "upstream.py", str(port), *files], port, LOAD_CORE)
        return f"http://127.0.0.1:{port}"

    def gateway(self, bundle: dict | None = None, *, python: str = sys.executable, **settings: object) -> Server:
        port = free_port()
        addresses = {
            "manifestUrl": self.manifest_url,
            "baseEndpoint": f"{self.origin}/tools",
        }
        if bundle and not bundle.keys().isdisjoint(["openapiUrl", "mcpUrl"]):
            addresses = {}
        config = {
            "port": port,
            "bundles": [{"id": self.manifest["bundleId"], **addresses, **(bundle or {})}],
            **settings,
        }
        file = self.write(f"{port}.json", json.dumps(config))
        # -I keeps PYTHONPATH and the current folder from giving an interpreter another checkout's code.
        server = self.start([python, "-I", "-m", "bundlegate", "serve", "--config", file], port)
        with httpx.Client(trust_env=False, verify=False) as client:
            eventually(lambda: client.get(f"http://127.0.0.1:{port}/readyz").is_success)
        return server
