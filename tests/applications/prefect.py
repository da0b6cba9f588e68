"""A real Prefect server, which can be replaced by another version on the same port and database."""

import contextlib
import os
import tempfile
from pathlib import Path

import httpx

from tests.applications.processes import serving
from tests.support.needs import python_of
from tests.support.waiting import free_port

OLD, NEW = "3.6.0", "3.10.0"


class Prefect:
    """`api` is a direct client, with which a test checks what the gateway has really done."""

    def __init__(self, lab, version=NEW):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._home = Path(lab.enter_context(tempfile.TemporaryDirectory()))
        self._server = lab.enter_context(contextlib.ExitStack())
        self.api = lab.enter_context(httpx.Client(base_url=f"{self.url}/api", timeout=60, trust_env=False))
        self.run(version)

    def run(self, version):
        """Stops the server that is running, if there is one, and starts this version, which migrates the database."""
        python = python_of(f".prefect/{version}", f"tests/applications/requirements/prefect-{version}.txt")
        self._server.close()
        command = [python, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(self._port)]
        command += ["--analytics-off", "--no-services", "--no-ui"]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": self._home,
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        }
        health_url = f"{self.url}/api/health"
        self._server.enter_context(serving(command, health_url, self._home / "output", cwd=self._home, env=env))
        # The first request for the document takes seconds, and would race the deadline of a gateway's fetch.
        self.get("/openapi.json")

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def bundle(self, **settings):
        return {"id": "prefect", "openapiUrl": f"{self.url}/api/openapi.json", **settings}
