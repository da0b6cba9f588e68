"""Past limits.maxBytesInFlight comes a refusal that names it, and all that was taken comes back."""

import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.admin.operating import Operator
from tests.net.test_wire import POST, posted, read_reply
from tests.support.gateway import rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

MB = 1 << 20
LIMIT = "limits.maxBytesInFlight"


@pytest.fixture(scope="module")
def service(module_lab):
    tools = tool(description="x" * 250_000), tool("large", meta={"timeoutMillis": 30_000})
    return module_lab.service(manifest(*tools))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(), limits={"maxBytesInFlight": 24 * MB})


@pytest.fixture
def connect(lab, gateway, service):
    yield lambda: lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
    lab.close()
    service.routes["/tools/large"] = Answer(b"x" * 4 * MB, content_type="text/plain")
    eventually(lambda: not gateway.call("large")["isError"])
    assert not gateway.events("request_failed")


def test_unfinished_uploads_are_refused_and_small_calls_go_on(gateway, connect):
    wires = [connect() for _ in range(6)]
    for wire in wires:
        with contextlib.suppress(ConnectionError):
            wire.sendall(POST + b"Content-Length: %d\r\n\r\n" % (8 * MB) + b" " * (7 * MB))
    status, body = read_reply(wires[-1])
    assert (status, LIMIT in body.decode(), json.loads(body)["error"]["code"]) == (503, True, -31000)
    assert not gateway.call("echo")["isError"]
    assert gateway.ready()


def test_request_that_would_decode_past_the_budget_is_refused(gateway, connect):
    reply = gateway.request("ping", {"a": [1.5] * 1_500_000})
    assert (reply.status_code, reply.headers["retry-after"], LIMIT in reply.text) == (503, "1", True)


def test_request_of_tiny_objects_is_refused(gateway, connect):
    reply = gateway.request("ping", {"a": [[[[[]]]]] * 200_000})
    assert (reply.status_code, "20 times its size" in reply.text) == (413, True)


def test_replies_past_the_budget_say_that_the_write_has_run(gateway, service, connect):
    together = threading.Barrier(4, timeout=20)

    def most_of_a_reply(seen):
        with contextlib.suppress(OSError):
            seen.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (15 * MB + 1) + b"x" * 15 * MB)
        together.wait()
        with contextlib.suppress(OSError):
            seen.connection.sendall(b"x")

    service.routes["/tools/large"] = most_of_a_reply
    with ThreadPoolExecutor(4) as pool:
        refused = [text_of(result) for result in pool.map(gateway.call, ["large"] * 4) if result["isError"]]
    assert len(refused) >= 2
    assert all(LIMIT in text and "The tool ran" in text for text in refused)
    assert "over_budget" in [line["outcome"] for line in gateway.events("tool_call")]


def test_reply_that_grows_when_it_is_escaped_is_counted_at_that_size(gateway, service, connect):
    service.routes["/tools/large"] = Answer(bytes(5 * MB), content_type="text/plain")
    assert LIMIT in text_of(gateway.call("large"))


def test_idle_connections_give_their_buffers_up_to_new_ones(connect):
    def listed(wire):
        wire.sendall(posted(rpc("tools/list")[0]))
        return "result" in json.loads(read_reply(wire)[1])

    def served():
        with contextlib.suppress(ConnectionError):
            return listed(wire := connect()) and wire

    first, *_ = [eventually(served) for _ in range(200)]
    assert first.recv(1) == b""


def test_metrics_show_what_an_upload_holds_and_gives_back(lab, service):
    operator = Operator(lab, service.bundle(), limits={"maxBytesInFlight": 24 * MB})
    with socket.create_connection(("127.0.0.1", operator.gateway.port)) as wire:
        wire.sendall(POST + b"Content-Length: %d\r\n\r\n" % (8 * MB) + b" " * (7 * MB))
        eventually(lambda: operator.metrics()["bytes_in_flight",] >= 7 * MB)
    eventually(lambda: operator.metrics()["bytes_in_flight",] < MB)
    assert operator.metrics()["bytes_in_flight_limit",] == 24 * MB
