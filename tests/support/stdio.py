"""A gateway that serves stdio, and a plain client for it."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support.gateway import STATELESS, rpc

GATEWAY = (sys.executable, "-m", "bundlegate")
# The official clients give a program only a few of their own variables.
INHERITED = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}


def configuration_file(lab, *bundles, **settings):
    file = Path(lab.enter_context(tempfile.TemporaryDirectory())) / "config.json"
    file.write_text(json.dumps({"bundles": bundles, **settings}), encoding="utf-8")
    return file


def server_entry(file, *options, env=None):
    """What a client's settings say of a gateway with this configuration."""
    arguments = [*GATEWAY[1:], "serve", "--stdio", "--config", str(file), *options]
    return {"command": GATEWAY[0], "args": arguments, "env": INHERITED | (env or {})}


def message(method, params=None, *, version=None, request_id=1):
    return rpc(method, params, version=version, request_id=request_id)[0]


def hello(version, capabilities=None):
    """The messages with which a client of this version begins."""
    params = {
        "protocolVersion": version,
        "capabilities": capabilities or {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    handshake = [message("initialize", params, request_id="hello"), notification("notifications/initialized")]
    return [message("server/discover", version=version, request_id="hello")] if version == STATELESS else handshake


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def listening_addresses(pid):
    """As the kernel writes them, so 127.0.0.1 is 0100007F."""
    sockets = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    rows = [line.split() for table in Path(f"/proc/{pid}/net").glob("tcp*") for line in table.read_text().splitlines()]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


class StdioGateway:
    """Reading fails on any line of output that is no JSON-RPC message."""

    def __init__(self, lab, file, *options, env=None, command=GATEWAY):
        self.file, self.version, self._log = file, None, lab.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "serve", "--stdio", "--config", file, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=INHERITED | (env or {}),
        )
        lab.enter_context(self.process)
        lab.callback(self.process.kill)
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def _keep_reading(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def greet(self, version, capabilities=None):
        self.version = version
        self.send(*hello(version, capabilities))
        assert "result" in self.read()
        return self

    def send(self, *messages):
        for each in messages:
            self.process.stdin.write((each if isinstance(each, bytes) else json.dumps(each).encode()) + b"\n")
        self.process.stdin.flush()

    def read(self):
        """The next message, or None at the end of the output."""
        if (line := self._lines.get(timeout=30)) is None:
            return None
        found = json.loads(line)
        assert all(each["jsonrpc"] == "2.0" for each in (found if isinstance(found, list) else [found]))
        return found

    def ask(self, method, params=None, request_id=1):
        self.send(message(method, params, version=self.version, request_id=request_id))

    def response(self, method, params=None):
        """Notifications that come before it are skipped."""
        self.ask(method, params, "asked")
        while "method" in (found := self.read()):
            pass
        assert found["id"] == "asked", found
        return found

    def names(self):
        return [tool["name"] for tool in self.response("tools/list")["result"]["tools"]]

    def call(self, name, **arguments):
        return self.response("tools/call", {"name": name, "arguments": arguments})

    def rewrite(self, **settings):
        (new := self.file.with_name("new")).write_text(json.dumps(json.loads(self.file.read_bytes()) | settings))
        new.replace(self.file)

    def end(self):
        """Closes the input, and returns the messages that were still to come."""
        self.process.stdin.close()
        rest = list(iter(self.read, None))
        assert self.process.wait(30) == 0, self.log
        return rest

    @property
    def log(self):
        return Path(self._log.name).read_bytes().rpartition(b"\n")[0].decode()

    def events(self, name):
        lines = [json.loads(line) for line in self.log.split("\n") if line.startswith("{")]
        return [line for line in lines if line["event"] == name]
