"""What a connection holds of a large list."""

import http.client
import json
import socket
import struct
from pathlib import Path

import pytest

from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool

pytestmark = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads /proc")


def megabytes(gateway):
    return int(Path(f"/proc/{gateway.process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def listed(gateway, description):
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
    connection.request("POST", "/mcp", json.dumps(rpc("tools/list")[0]))
    assert json.load(connection.getresponse())["result"]["tools"][0]["description"] == description
    return connection


def test_connection_that_was_reset_is_freed_at_once(lab):
    description = "x" * 200_000
    gateway = lab.gateway(lab.service(manifest(tool(description=description))).bundle())
    before = megabytes(gateway)
    for _ in range(400):
        connection = listed(gateway, description)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()
    assert megabytes(gateway) - before < 30


def test_idle_connection_does_not_keep_the_size_of_its_reply(lab):
    description = "HTTP/1.1 " * 500_000
    gateway = lab.gateway(lab.service(manifest(tool(description=description))).bundle())
    before = megabytes(gateway)
    for _ in range(40):
        lab.callback(listed(gateway, description).close)
    assert megabytes(gateway) - before < 60


def test_idle_connection_does_not_keep_its_last_call(lab):
    service = lab.service(manifest(tool()))
    service.routes["/tools/echo"] = lambda _: service.seen.clear() or "done"
    gateway = lab.gateway(service.bundle())
    body = json.dumps(rpc("tools/call", {"name": "echo", "arguments": {"text": "x" * 4_000_000}})[0])
    before = megabytes(gateway)
    for _ in range(40):
        connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
        lab.callback(connection.close)
        connection.request("POST", "/mcp", body)
        assert b"done" in connection.getresponse().read()
    assert megabytes(gateway) - before < 80
