"""Replies are charged to the budget while they are read, and nothing of a call is kept when it is over."""

import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sources.mcp.raw_hosts import AUTH, KINDS, Client, Host
from tests.support.gateway import LEGACY, STATELESS, GatewayProcess, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.questions import CAPABILITIES, agreeable, conversation, new_session
from tests.support.sse import EventStream
from tests.support.waiting import eventually

MB = 1 << 20
SIZE = 2 * MB
# The collector is off, so that what a cycle of references holds counts as kept.
MEASURED = """
import gc, signal, tracemalloc, pathlib
gc.disable()
gc.enable = gc.collect = lambda *_: None
def report(*_):
    pathlib.Path("next").write_text("%d %d" % tracemalloc.get_traced_memory())
    pathlib.Path("next").replace("memory")
    tracemalloc.start()
signal.signal(signal.SIGUSR2, report)
import bundlegate.__main__
"""


class Measured:
    """A gateway that tells how much Python has allocated since it was first asked, and the most that it has."""

    def __init__(self, lab, *bundles, **settings):
        settings |= {"auth": AUTH, "circuitBreaker": {"failures": 1000}}
        self.gateway = GatewayProcess({"bundles": bundles, **settings}, command=(sys.executable, "-c", MEASURED))
        lab.callback(self.gateway.close)
        self.gateway.wait_listening()
        eventually(self.gateway.ready)
        self.memory()

    def memory(self):
        (file := self.gateway.folder / "memory").unlink(missing_ok=True)
        self.gateway.process.send_signal(signal.SIGUSR2)
        eventually(lambda: self.gateway.ready() and file.exists())
        return [*map(int, file.read_text().split())]

    def keeps_nothing_of(self, action):
        before = self.memory()[0]
        action()
        eventually(lambda: self.memory()[0] - before < SIZE / 2, seconds=5)


@pytest.fixture(scope="module")
def hosts(module_lab):
    overrides = {"read": {"timeoutMillis": 500}, "write": {"timeoutMillis": 30_000}}
    return {kind: Host(module_lab, kind, overrides=overrides) for kind in KINDS}


@pytest.fixture(scope="module")
def services(module_lab):
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": {"text": {"type": "string"}}}}}}
    operation = {"operationId": "rest", "requestBody": body, "responses": {"200": {"description": "Done."}}}
    document = {"openapi": "3.1.0", "info": {"title": "R", "version": "1"}, "paths": {"/r": {"put": operation}}}
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {
        "plain": module_lab.service(manifest(tool("plain", inputSchema=schema))),
        "rest": module_lab.service(document),
    }


@pytest.fixture(scope="module")
def measured(module_lab, hosts, services):
    url = services["rest"].bundle()["manifestUrl"]
    rest = {"id": "rest", "openapiUrl": url, "baseEndpoint": services["rest"].url, "include": ["rest"]}
    return Measured(module_lab, services["plain"].bundle(), rest, *(host.bundle for host in hosts.values()))


@pytest.mark.parametrize("kind", KINDS)
def test_idle_session_keeps_nothing_of_its_last_reply(measured, hosts, kind):
    client = Client(measured)
    client.text(hosts[kind])
    measured.keeps_nothing_of(lambda: client.text(hosts[kind], "large", size=SIZE))


@pytest.mark.parametrize(("act", "tool"), [("die", "write"), ("hang", "read")])
@pytest.mark.parametrize("kind", KINDS)
def test_call_that_is_dropped_or_times_out_keeps_no_arguments(measured, hosts, kind, act, tool):
    client = Client(measured)
    client.text(hosts[kind])
    measured.keeps_nothing_of(lambda: client.failure(hosts[kind], act, tool, text="x" * SIZE))


@pytest.mark.parametrize("has_session", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_call_to_a_server_that_is_down_keeps_no_arguments(measured, hosts, kind, has_session):
    host, client = hosts[kind], Client(measured, "bob" if has_session else "cat")
    if has_session:
        client.text(host)
    if kind == "stdio":
        host.script(crash="broken")
        client.failure(host, "die")
    else:
        host.http.service.stop()
    try:
        measured.keeps_nothing_of(lambda: client.failure(host, text="x" * SIZE))
    finally:
        host.script() if kind == "stdio" else host.http.service.start()


@pytest.mark.parametrize("fault", ["down", "drops", "cuts its reply short"])
@pytest.mark.parametrize("name", ["plain", "rest"])
def test_call_to_a_service_that_fails_keeps_no_arguments(measured, services, name, fault):
    service, client = services[name], Client(measured)

    def drop(seen):
        if fault != "drops":
            seen.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx")
        seen.connection.shutdown(socket.SHUT_RDWR)

    def call():
        result = client.request("tools/call", {"name": name, "arguments": {"text": "x" * SIZE}}).json()["result"]
        assert ("no connection" if fault == "down" else "dropped") in text_of(result)

    service.routes["/tools/plain"] = service.routes["/r"] = drop
    if fault == "down":
        service.stop()
    try:
        measured.keeps_nothing_of(call)
    finally:
        if fault == "down":
            service.start()


@pytest.mark.parametrize("kind", KINDS)
def test_reply_that_does_not_fit_the_budget_is_never_held_and_fails_alone(lab, kind):
    host = Host(lab, kind)
    measured = Measured(lab, host.bundle, limits={"maxBytesInFlight": 4 * MB})
    client = Client(measured)
    session = client.text(host)
    with client.busy(host), ThreadPoolExecutor(3) as pool:
        problems = list(pool.map(lambda _: client.failure(host, "large", size=12 * MB), range(3)))
    assert all("limits.maxBytesInFlight" in problem for problem in problems)
    assert measured.memory()[1] < 9 * MB
    assert client.text(host, "large", size=MB // 4) == "x" * (MB // 4)
    assert client.text(host) == session
    eventually(lambda: json.dumps(measured.gateway.events("tool_call")).count("over_budget") >= 3)


@pytest.mark.parametrize("kind", KINDS)
def test_caller_that_could_be_asked_keeps_nothing_of_its_replies(measured, hosts, kind):
    def call(size):
        params = {"name": f"{kind}_write", "arguments": {"do": "large", "size": size}}
        headers = Client(measured, version=STATELESS).headers
        [reply] = conversation(measured.gateway, STATELESS, "tools/call", params, agreeable, headers=headers)
        assert len(text_of(reply["result"])) >= size

    call(1)
    measured.keeps_nothing_of(lambda: call(SIZE))


def test_call_that_ends_while_it_waits_for_an_answer_keeps_no_arguments(measured, hosts):
    client = Client(measured, "dan", STATELESS)
    body, headers = rpc("tools/call", {"name": "stdio_write", "arguments": {"do": "confirm"}}, version=STATELESS)
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES

    def abandon(size):
        body["params"]["arguments"]["padding"] = body["params"]["_meta"]["example.com/padding"] = "x" * size
        reply = measured.gateway.http.post(measured.gateway.url, json=body, headers=headers | client.headers)
        assert "inputRequests" in reply.json()["result"]
        dying = body | {"params": body["params"] | {"arguments": {"do": "die"}}}
        measured.gateway.http.post(measured.gateway.url, json=dying, headers=headers | client.headers)

    abandon(1)
    measured.keeps_nothing_of(lambda: abandon(SIZE))


@pytest.mark.parametrize("value", ["[" * 200 + "]" * 200, "1e999"], ids=["too deep", "too large"])
def test_unreadable_arguments_of_a_caller_that_could_be_asked_are_not_kept(measured, value):
    body, headers = rpc("tools/call", {"name": "plain", "arguments": {"a": 0, "text": "x" * SIZE}}, version=STATELESS)
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES
    headers |= Client(measured, version=STATELESS).headers | {"Content-Type": "application/json"}

    def call():
        text = json.dumps(body).replace('"a": 0', f'"a": {value}')
        assert measured.gateway.http.post(measured.gateway.url, content=text, headers=headers).status_code == 400

    measured.keeps_nothing_of(call)


def test_caller_that_hangs_up_on_a_question_leaves_no_arguments(measured, hosts):
    gateway, headers = measured.gateway, Client(measured).headers | {"Accept": "text/event-stream"}
    headers |= new_session(gateway, LEGACY, Client(measured, version=STATELESS).headers)

    def hang_up(size):
        arguments = {"do": "confirm", "padding": "x" * size}
        body = rpc("tools/call", {"name": "sessions_write", "arguments": arguments})[0]
        with gateway.http.stream("POST", gateway.url, json=body, headers=headers) as reply:
            assert next(EventStream(reply).messages())["method"] == "elicitation/create"

    hang_up(1)
    measured.keeps_nothing_of(lambda: hang_up(SIZE))
