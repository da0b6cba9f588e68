"""A client cannot hold a connection by being slow."""

import json
import select
import socket

import pytest

from tests.net.test_wire import CALL, EXPECT, GET, LENGTH, POST, posted, read_reply
from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

REQUEST = POST + LENGTH + b"\r\n" + CALL


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool(description="long " * 200_000, meta={"timeoutMillis": 30000})))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(), clientTimeoutMillis=1000)


@pytest.fixture
def connect(gateway, lab):
    def connection(text):
        wire = lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
        wire.sendall(text)
        return wire

    yield connection
    assert not gateway.events("library")
    assert not gateway.events("request_failed")


def test_headers_that_never_end_lose_the_connection(connect):
    silent, partial, reused = connect(b""), connect(POST), connect(REQUEST)
    assert read_reply(reused)[0] == 200
    reused.sendall(POST)
    assert [wire.recv(1) for wire in (silent, partial, reused)] == [b""] * 3


def test_body_that_trickles_gets_408(connect):
    wire = connect(POST + b"Content-Length: 100000\r\n\r\n")
    eventually(lambda: select.select([wire], [], [], 0)[0] or not wire.send(b" "))
    status, body = read_reply(wire)
    assert status == 408
    assert "clientTimeoutMillis" in json.loads(body)["error"]["message"]


def test_large_reply_is_whole_for_a_client_that_has_closed_its_side(lab):
    description = "long " * 1_600_000
    gateway = lab.gateway(lab.service(manifest(tool(description=description))).bundle())
    wire = lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
    wire.sendall(posted(rpc("tools/list")[0]))
    wire.shutdown(socket.SHUT_WR)
    wire.recv(1, socket.MSG_PEEK)
    assert gateway.result("ping") == {}  # so the gateway has seen the end, while the reply waits for its reader
    assert json.loads(read_reply(wire)[1])["result"]["tools"][0]["description"] == description
    assert wire.recv(1) == b""


def test_unfinished_request_does_not_use_up_the_shutdown(lab, service):
    gateway = lab.gateway(service.bundle(), clientTimeoutMillis=3_600_000, maxTimeoutMillis=10_000)
    wire = lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
    wire.sendall(POST + LENGTH + EXPECT + b"\r\n")
    assert wire.recv(1000).startswith(b"HTTP/1.1 100")
    assert gateway.terminate() == 0
    assert read_reply(wire)[0] == 408
    assert not gateway.events("library")


def test_reply_that_is_not_read_loses_the_connection(connect):
    wire = connect(posted([rpc("tools/list")[0]] * 20, b"Connection: close\r\n"))
    wire.recv(1)
    with pytest.raises(ConnectionError):
        eventually(lambda: not wire.send(b"\n"))


def test_stream_slow_call_and_idle_connection_outlast_the_timeout(connect, service):
    stream, idle = connect(GET), connect(REQUEST)
    assert read_reply(idle)[0] == 200
    service.routes["/tools/echo"] = lambda _: {"waited": connect(b"").recv(1) + connect(b"").recv(1) == b""}
    assert b"waited" in read_reply(connect(REQUEST))[1]
    service.routes.clear()
    idle.sendall(REQUEST)
    assert read_reply(idle)[0] == 200
    assert stream.recv(1000).startswith(b"HTTP/1.1 200")
    stream.setblocking(False)
    with pytest.raises(BlockingIOError):
        eventually(lambda: not stream.recv(1000))
