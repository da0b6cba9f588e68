import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.net.test_wire import posted
from tests.support.gateway import ERAS, STATELESS, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.sse import listening
from tests.support.waiting import eventually

CAP = 3


@pytest.fixture(scope="module")
def slow(module_lab):
    tools = tool("hold", meta={"timeoutMillis": 30_000}), tool("late", meta={"timeoutMillis": 100}), tool("echo")
    return module_lab.service(manifest(*tools))


@pytest.fixture(scope="module")
def gateway(module_lab, slow):
    other = module_lab.service(manifest(tool("other"), bundle_id="other"))
    bundles = slow.bundle(maxConcurrentCalls=CAP), other.bundle("other", maxConcurrentCalls=1)
    return module_lab.gateway(*bundles, limits={"maxStreams": 2})


@contextlib.contextmanager
def holding(service, name):
    release = threading.Event()
    service.routes[f"/tools/{name}"] = lambda _: {"released": release.wait(60)}
    service.seen.clear()
    try:
        yield
    finally:
        release.set()


def assert_whole_cap_is_free_and_no_more(gateway, slow):
    with ThreadPoolExecutor(CAP) as pool, holding(slow, "hold"):
        held = [pool.submit(gateway.call, "hold") for _ in range(CAP)]
        eventually(lambda: sum(seen.path == "/tools/hold" for seen in slow.calls) == CAP)
        assert "(maxConcurrentCalls). Retry in 1 s." in text_of(gateway.call("echo"))
        assert not gateway.call("other")["isError"]
    assert not any(call.result()["isError"] for call in held)


def test_slow_service_fills_its_own_cap_and_starves_no_other(gateway, slow):
    assert_whole_cap_is_free_and_no_more(gateway, slow)
    assert len(slow.calls) == CAP


def test_timeouts_and_dropped_connections_give_their_places_back(gateway, slow):
    with holding(slow, "late"):
        assert all("timed out" in text_of(gateway.call("late")) for _ in range(CAP))
    slow.routes["/tools/hold"] = lambda _: None
    assert all("dropped" in text_of(gateway.call("hold")) for _ in range(CAP))
    assert_whole_cap_is_free_and_no_more(gateway, slow)


def test_caller_that_hangs_up_is_audited_and_gives_its_place_back(gateway, slow):
    with holding(slow, "hold"), socket.create_connection(("127.0.0.1", gateway.port)) as caller:
        caller.sendall(posted(rpc("tools/call", {"name": "hold"})[0], b"X-Request-Id: gone\r\n"))
        eventually(lambda: slow.calls)
    lines = eventually(lambda: [line for line in gateway.events("tool_call") if line["requestId"] == "gone"])
    assert [line["outcome"] for line in lines] == ["ok"]
    assert_whole_cap_is_free_and_no_more(gateway, slow)


def test_streams_of_both_eras_share_one_cap_and_give_their_places_back(gateway):
    def opens():
        with gateway.http.stream("GET", gateway.url) as response:
            return response.status_code == 200

    with listening(gateway, ERAS[0]):
        with listening(gateway, ERAS[1]):
            listen = gateway.request("subscriptions/listen", {"notifications": {}}, version=STATELESS)
            for refusal in (gateway.http.get(gateway.url), listen):
                assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "30")
                assert "limits.maxStreams" in refusal.json()["error"]["message"]
            assert not gateway.call("other")["isError"]
        eventually(opens)
