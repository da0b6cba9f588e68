"""How often a call is sent, and for how long the gateway waits."""

import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

READ_ONLY = {"readOnlyHint": True}


@pytest.fixture(scope="module")
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture(scope="module")
def shared_service(module_lab, closed_port):
    patient = {"timeoutMillis": 30_000}
    tools = [
        tool("write", meta=patient),
        tool("idempotent", annotations={"idempotentHint": True, "readOnlyHint": False}, meta=patient),
        tool("read", annotations=READ_ONLY, meta=patient),
        tool("hasty", annotations=READ_ONLY, meta={"timeoutMillis": 1000}),
        tool("default"),
        tool("gone", endpoint=f"{closed_port}/x", meta=patient),
    ]
    return module_lab.service(manifest(*tools))


@pytest.fixture(scope="module")
def gateway(module_lab, shared_service, closed_port):
    return module_lab.gateway(shared_service.bundle(trustedOrigins=[closed_port]), defaultTimeoutMillis=200)


@pytest.fixture
def service(shared_service, gateway):
    shared_service.seen.clear()
    shared_service.routes.clear()
    return shared_service


def close(_):
    return None


def reset(seen):
    seen.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(seen.connection.detach())


def cut_body(seen):
    seen.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")


def cut_chunks(seen):
    seen.connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")


def hang(seen):
    seen.connection.recv(1)


DROPS = [close, reset, cut_body, cut_chunks]


@pytest.mark.parametrize("drop", DROPS)
@pytest.mark.parametrize("name", ["write", "idempotent"])
def test_write_is_sent_once_even_on_a_pooled_connection(gateway, service, name, drop):
    gateway.call("read")
    service.routes[f"/tools/{name}"] = drop
    result = gateway.call(name)
    assert result["isError"]
    assert "outcome is unknown" in text_of(result)
    assert [seen.path for seen in service.calls] == ["/tools/read", f"/tools/{name}"]


@pytest.mark.parametrize("drop", DROPS)
def test_read_is_sent_again_after_a_dropped_connection(gateway, service, drop):
    service.routes["/tools/read"] = lambda seen: drop(seen) if len(service.calls) == 1 else Answer("second")
    assert text_of(gateway.call("read", {"a": 1})) == "second"
    first, second = service.calls
    assert (first.body, first.headers.items()) == (second.body, second.headers.items())


def test_read_is_never_sent_a_third_time(gateway, service):
    service.routes["/tools/read"] = close
    assert "dropped" in text_of(gateway.call("read"))
    assert len(service.calls) == 2


def test_reply_that_is_not_http_is_not_retried_or_shown(gateway, service):
    service.routes["/tools/read"] = lambda seen: seen.connection.sendall(b"private words\r\n\r\n")
    text = text_of(gateway.call("read"))
    assert "not valid HTTP" in text
    assert "private" not in text + gateway.output
    assert len(service.calls) == 1


def test_no_connection_shows_the_request_id_and_no_address(gateway):
    result = gateway.call("gone", headers={"X-Request-Id": "req-1"})
    assert result["isError"]
    assert "no connection" in text_of(result)
    assert "The call was not sent. Request id: req-1" in text_of(result)
    assert "127.0.0.1" not in text_of(result)


def test_tool_without_a_timeout_gets_the_default(gateway, service):
    service.routes["/tools/default"] = hang
    text = text_of(gateway.call("default"))
    assert "timeout: 200 ms" in text
    assert "outcome is unknown" in text


def test_one_deadline_ends_a_dripping_reply_and_its_connection(gateway, service):
    hung_up = threading.Event()

    def drip(seen):
        try:
            seen.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
            for _ in range(1000):
                seen.connection.sendall(b"a")
                time.sleep(0.02)
        except OSError:
            hung_up.set()

    service.routes["/tools/hasty"] = drip
    assert "timeout: 1000 ms" in text_of(gateway.call("hasty"))
    assert hung_up.wait(20)
    assert len(service.calls) == 1


def test_second_try_gets_no_new_deadline(gateway, service):
    def slow(_):
        time.sleep(0.7)
        return None if len(service.calls) == 1 else Answer("too late")

    service.routes["/tools/hasty"] = slow
    assert "timeout: 1000 ms" in text_of(gateway.call("hasty"))


def test_calls_run_side_by_side_and_each_gets_its_own_reply(gateway, service):
    everyone = threading.Barrier(20, timeout=20)

    def when_all_arrived(seen):
        everyone.wait()
        return Answer(seen.body)

    service.routes["/tools/write"] = when_all_arrived
    with ThreadPoolExecutor(20) as pool:
        texts = list(pool.map(lambda n: text_of(gateway.call("write", {"n": n})), range(20)))
    assert texts == [f'{{"n":{n}}}' for n in range(20)]
