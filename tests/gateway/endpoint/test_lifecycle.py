"""Streams, readiness and shutdown."""

import contextlib
import http.client
import json
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.gateway import LEGACY, STATELESS, GatewayProcess, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.sse import listening
from tests.support.waiting import accepts_connections, eventually

CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
META = {"_meta": {"io.modelcontextprotocol/subscriptionId": "sub"}}
CLOSED = {"jsonrpc": "2.0", "id": "sub", "result": {"resultType": "complete", **META}}


def altered_gateway(lab, statements):
    config = {"bundles": [lab.service(manifest()).bundle()]}
    command = (sys.executable, "-c", f"{statements}; from bundlegate.cli.main import main; main()")
    gateway = GatewayProcess(config, command=command)
    lab.callback(gateway.close)
    gateway.wait_listening()
    eventually(gateway.ready)
    return gateway


def test_streams_hear_of_public_changes_only(lab):
    service = lab.service(manifest(tool()))
    gateway = lab.gateway(service.bundle(), refreshIntervalMillis=100)
    legacy = lab.enter_context(listening(gateway, LEGACY))
    wanted = {"toolsListChanged": True, "promptsListChanged": True}
    modern = lab.enter_context(listening(gateway, STATELESS, request_id="sub", notifications=wanted))
    deaf = lab.enter_context(listening(gateway, STATELESS, request_id="sub", notifications={}))
    assert modern.opening["method"] == "notifications/subscriptions/acknowledged"
    assert modern.opening["params"] == {**META, "notifications": {"toolsListChanged": True}}
    assert deaf.opening["params"]["notifications"] == {}

    service.manifest = manifest(tool(meta={"version": "2", "aliases": ["old"]}), revision="2")
    eventually(lambda: "result" in gateway.request("tools/call", {"name": "old"}).json())
    service.manifest = manifest(tool(), tool("new"))
    assert legacy.message() == CHANGED
    assert modern.message() == {**CHANGED, "params": META}
    assert gateway.names() == ["echo", "new"]

    assert gateway.terminate() == 0
    assert [list(stream.messages()) for stream in (legacy, modern, deaf)] == [[], [CLOSED], [CLOSED]]


def test_quiet_stream_gets_heartbeats(lab):
    gateway = altered_gateway(lab, "from bundlegate.gateway.endpoint import streams; streams.HEARTBEAT_SECONDS /= 300")
    with listening(gateway) as stream:
        assert stream.response.headers["x-accel-buffering"] == "no"
        assert [stream.opening, stream.block(), stream.block()] == [[": keep-alive"]] * 3


def test_sigterm_ends_streams_finishes_calls_and_exits_0(lab):
    release = threading.Event()
    service = lab.service(manifest(tool(meta={"timeoutMillis": 30000})))
    service.routes["/tools/echo"] = lambda _: Answer("done" if release.wait(30) else "late")
    gateway = lab.gateway(service.bundle())
    with listening(gateway) as stream, ThreadPoolExecutor() as pool:
        call = pool.submit(gateway.call, "echo")
        eventually(lambda: service.calls)
        gateway.process.send_signal(signal.SIGTERM)
        assert stream.message() is None
        release.set()
        assert text_of(call.result()) == "done"
    assert gateway.process.wait(60) == 0
    lines = [json.loads(line) for line in gateway.output.splitlines()]
    assert all(line["time"] and line["event"] and line["level"] == "info" for line in lines)


def test_kept_alive_connection_gets_a_last_answer_after_sigterm(lab):
    gateway = altered_gateway(lab, "from bundlegate import listener; listener.LAST_REQUEST_SECONDS *= 400")
    client = lab.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=20)))

    def ping():
        client.request("POST", "/mcp", json.dumps(rpc("ping")[0]))
        with client.getresponse() as reply:
            return json.load(reply)["result"], reply.getheader("connection")

    assert ping() == ({}, None)
    gateway.process.send_signal(signal.SIGTERM)
    eventually(lambda: not accepts_connections(gateway.port))
    assert ping() == ({}, "close")


def test_low_soft_limit_on_open_files_refuses_no_stream(lab):
    lowered = "from resource import *; setrlimit(RLIMIT_NOFILE, (64, getrlimit(RLIMIT_NOFILE)[1]))"
    gateway = altered_gateway(lab, lowered)
    for _ in range(100):
        wire = lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
        wire.sendall(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert wire.recv(1000).startswith(b"HTTP/1.1 200")


def test_gateway_serves_but_is_unready_during_the_shutdown_delay(lab):
    gateway = lab.gateway(lab.service(manifest(tool())).bundle(), shutdownDelayMillis=120_000)
    gateway.process.send_signal(signal.SIGTERM)
    eventually(lambda: not gateway.ready())
    assert gateway.names() == ["echo"]


def test_gateway_without_a_list_is_alive_unready_and_says_when_to_retry(lab):
    gateway = lab.gateway(lab.service(Answer(status=500)).bundle(), ready=False)
    assert gateway.http.get(gateway.origin + "/healthz").status_code == 200
    assert not gateway.ready()
    body, _ = rpc("tools/list")
    for message in (body, [body]):
        reply = gateway.http.post(gateway.url, json=message)
        assert (reply.status_code, reply.headers.get("retry-after")) == (503, "2")
    assert gateway.terminate() == 0
