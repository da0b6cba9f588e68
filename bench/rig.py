"""The processes of a benchmark run. A server has one core to itself; wrk and the Tool Service share another."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx
import trustme
import yaml

from bench.usage import Usage
from tests.support.waiting import accepts_connections, eventually, free_port

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
"""The environment into which scripts/bench installs MCP Toolbox and FastMCP."""
SERVER_CORE, LOAD_CORE = (str(choose(os.sched_getaffinity(0))) for choose in (max, min))
CALL = {"name": "list_issues", "arguments": {"owner": "octo", "repo": "demo", "state": "OPEN", "perPage": 15}}
REPLY = json.dumps(
    [{"number": n, "title": f"계약 조회 결과 {n}", "state": "open"} for n in range(15)], ensure_ascii=False
)
_DEPLOYMENT = yaml.safe_load((HERE.parent / "deploy/base/deployment.yaml").read_bytes())
_POD_LIMIT = _DEPLOYMENT["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]
POD_MEGABYTES = int(_POD_LIMIT[:-2]) * {"Mi": 2**20, "Gi": 2**30}[_POD_LIMIT[-2:]] / 1e6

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
    location /reply_ {{ error_page 405 =200 $uri; }}
    location ~ ^/tools(/reply_.*) {{ error_page 405 =200 $1; try_files $1 =404; }}
    location /tools/ {{ return 200 '{reply}'; }}
  }}
"""


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path
    usage: Usage
    headers: dict[str, str]
    verbatim: bool = True
    """False for a server that builds its own schemas, and encodes the Tool Service's JSON anew."""
    speaks_mcp: bool = True

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def config(self) -> Path:
        return self.log.with_suffix(".json")

    def cpu_seconds(self) -> float:
        return self.usage.cpu_seconds()

    def peak_megabytes(self) -> float:
        return self.usage.peak_megabytes()

    def events(self, name: str) -> list[dict]:
        whole_lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if f'"{name}"' in line]

    def refresh(self, bundle_id: str) -> None:
        """Makes a gateway that has an admin port fetch this bundle's list, and waits until it has."""
        url = f"{self.events('admin_listening')[0]['url']}/refresh?bundle={bundle_id}"
        httpx.post(url, trust_env=False, verify=False, timeout=120).raise_for_status()


class Rig(contextlib.ExitStack):
    """A temporary folder that nginx serves, and every process that one part of the benchmark starts."""

    def __init__(self, manifest: dict, python: str, smoke: bool) -> None:
        super().__init__()
        self.manifest, self.python, self.smoke = manifest, python, smoke
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        port = free_port()
        self.origin = f"http://127.0.0.1:{port}"
        self.manifest_url = self.publish("manifest.json", manifest)
        authority, tls_port = trustme.CA(), free_port()
        self.tls_origin = f"https://127.0.0.1:{tls_port}"
        self.authority = self.write("ca.pem", authority.cert_pem.bytes().decode())
        self.write("tls.pem", authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode())
        self.nginx(_TOOL_SERVICE.format(port=port, tls_port=tls_port, reply=REPLY), port, LOAD_CORE)

    def scaled(self, size: int, least: int = 1) -> int:
        """A smoke run uses a hundredth of each size and count."""
        return max(size // 100, least) if self.smoke else size

    def nginx(self, servers: str, port: int, core: str = SERVER_CORE) -> Server:
        config = self.write(f"{port}.conf", _NGINX.format(port=port, servers=servers))
        return self.start(["nginx", "-e", "stderr", "-p", self.folder, "-c", config], port, core)

    def write(self, name: str, text: str) -> Path:
        (self.folder / "next").write_bytes(text.encode())
        return (self.folder / "next").replace(self.folder / name)

    def publish(self, name: str, document: object) -> str:
        self.write(name, json.dumps(document))
        return f"{self.origin}/{name}"

    def start(self, command: list, port: int, core: str = SERVER_CORE, *, has_workers: bool = False) -> Server:
        log = self.folder / f"{port}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(["taskset", "-c", core, *command], stdout=output, stderr=output)
        usage = Usage(process, has_workers=has_workers)
        self.callback(process.wait)
        self.callback(process.kill)
        eventually(lambda: process.poll() is not None or accepts_connections(port), seconds=60)
        if process.poll() is not None:
            raise SystemExit(f"{command} did not start:\n{log.read_text()}")
        return Server(process, port, log, usage, {})

    def peer(self, *command: object) -> Server:
        port = free_port()
        return self.start([*command, str(port), self.manifest_url, f"{self.origin}/tools"], port)

    def upstream(self) -> str:
        port, files = free_port(), [self.write("reply", REPLY), self.folder / "manifest.json"]
        self.start([sys.executable, HERE / "upstream.py", str(port), *files], port, LOAD_CORE)
        return f"http://127.0.0.1:{port}"

    def bundle(self) -> dict:
        return {
            "id": self.manifest["bundleId"],
            "manifestUrl": self.manifest_url,
            "baseEndpoint": f"{self.origin}/tools",
        }

    def gateway(
        self, bundle: dict | None = None, *, python: str | None = None, program: list | None = None, **settings: object
    ) -> Server:
        """`bundle` changes or replaces the Tool Service of the manifest. `program` stands in for `-m bundlegate`."""
        port, bundle = free_port(), bundle or {}
        defaults = {"id": self.manifest["bundleId"]} if bundle.keys() & {"openapiUrl", "mcpUrl"} else self.bundle()
        file = self.write(f"{port}.json", json.dumps({"port": port, "bundles": [defaults | bundle], **settings}))
        # -I keeps PYTHONPATH and the current folder from giving an interpreter another checkout's code.
        command = [python or self.python, "-I", *(program or ["-m", "bundlegate"]), "serve", "--config", file]
        server = self.start(command, port, has_workers=True)
        with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
            eventually(lambda: client.get(f"http://127.0.0.1:{port}/readyz").is_success, seconds=120)
        return server
