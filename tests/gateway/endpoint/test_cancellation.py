"""Who can cancel a call, in which way, and what becomes of it."""

import itertools
import json
import select
import socket
import threading
from types import SimpleNamespace

import httpx
import pytest

from tests.net.test_wire import posted, read_reply
from tests.support.gateway import LEGACY, STATELESS, rpc, text_of
from tests.support.issuer import bearer
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.streaming import progress, streamed
from tests.support.waiting import eventually

ONE, OTHER = bearer("token-one"), bearer("token-other")
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def service(module_lab):
    patient = {"timeoutMillis": 30_000}
    read = tool("read", annotations={"readOnlyHint": True}, meta=patient)
    return module_lab.service(manifest(read, tool("write", meta=patient), tool("echo")))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    tokens = [{"subject": name, "token": f"token-{name}"} for name in ("one", "other")]
    return module_lab.gateway(
        service.bundle(maxConcurrentCalls=2), auth={"tokens": tokens}, circuitBreaker={"failures": 1}
    )


class HeldCall:
    """A call that has reached the Tool Service, which answers on `finish` unless it is hung up on first."""

    def __init__(self, lab, gateway, service, name, version, headers=ONE, request_id=7, arguments=None):
        self.gateway, self.tag = gateway, f"call-{next(NUMBERS)}"
        self.aborted, self._finish, arrived = threading.Event(), threading.Event(), threading.Event()

        def hold(seen):
            arrived.set()
            while not self._finish.is_set():
                if select.select([seen.connection], [], [], 0.01)[0]:
                    return self.aborted.set()
            return Answer("done")

        service.routes[f"/tools/{name}"] = hold
        body, mirrored = rpc(
            "tools/call", {"name": name, "arguments": arguments}, version=version, request_id=request_id
        )
        lines = "".join(
            f"{key}: {value}\r\n" for key, value in {**mirrored, **headers, "X-Request-Id": self.tag}.items()
        )
        self.wire = lab.enter_context(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))
        lab.callback(self._finish.set)
        self.wire.sendall(posted(body, lines.encode()))
        assert arrived.wait(20)

    def finish(self):
        assert self.gateway.result("ping", headers=ONE) == {}  # so the gateway has seen all that came before
        self._finish.set()
        return self.audited()

    def audited(self):
        [line] = eventually(
            lambda: [line for line in self.gateway.events("tool_call") if line["requestId"] == self.tag]
        )
        return line["outcome"], line["sent"], line["cancelled"]


@pytest.fixture
def held(lab, gateway, service):
    return lambda *details, **more: HeldCall(lab, gateway, service, *details, **more)


def cancel(gateway, headers=ONE, request_id=7, version=LEGACY):
    body = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id, "reason": "x"}}
    reply = gateway.http.post(gateway.url, json=body, headers={"MCP-Protocol-Version": version, **headers})
    assert (reply.status_code, reply.content) == (202, b"")


def give_up(gateway, call, version):
    call.wire.close() if version == STATELESS else cancel(gateway)


@pytest.mark.parametrize("version", [LEGACY, STATELESS])
def test_cancelled_read_is_aborted_upstream_frees_its_slot_and_opens_no_breaker(gateway, held, version):
    for _ in range(3):
        call = held("read", version)
        give_up(gateway, call, version)
        assert call.aborted.wait(20)
        assert call.audited() == ("cancelled", True, True)


@pytest.mark.parametrize("version", [LEGACY, STATELESS])
def test_cancelled_write_runs_to_its_end_and_is_audited_with_its_outcome(gateway, held, version):
    call = held("write", version)
    give_up(gateway, call, version)
    assert call.finish() == ("ok", True, True)


@pytest.mark.parametrize("size", range(50_000, 600_000, 50_000))
def test_closing_cancels_a_call_with_a_body_of_any_size(held, size):
    call = held("read", STATELESS, arguments={"text": "x" * size})
    call.wire.close()
    assert call.audited() == ("cancelled", True, True)


def test_client_at_another_address_cancels_nothing_without_a_session(gateway, held):
    call = held("read", LEGACY)
    with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2"), trust_env=False) as other:
        cancel(SimpleNamespace(http=other, url=gateway.url))
    assert call.finish() == ("ok", True, False)


def test_half_close_cancels_only_from_2026_on(held):
    old = held("read", LEGACY)
    old.wire.shutdown(socket.SHUT_WR)
    assert old.finish() == ("ok", True, False)
    assert text_of(json.loads(read_reply(old.wire)[1])["result"]) == "done"
    new = held("read", STATELESS)
    new.wire.shutdown(socket.SHUT_WR)
    assert new.audited() == ("cancelled", True, True)


def test_write_that_has_not_left_is_never_sent(lab):
    silent = lab.enter_context(socket.create_server(("127.0.0.1", 0)))  # it never ends a TLS handshake
    origin = f"https://127.0.0.1:{silent.getsockname()[1]}"
    gateway = lab.gateway(lab.service(manifest(tool(endpoint=f"{origin}/x"))).bundle(trustedOrigins=[origin]))
    body, headers = rpc("tools/call", {"name": "echo"}, version=STATELESS)
    with socket.create_connection(("127.0.0.1", gateway.port)) as wire:
        wire.sendall(posted(body, "".join(f"{key}: {value}\r\n" for key, value in headers.items()).encode()))
        lab.enter_context(silent.accept()[0])
    [line] = eventually(lambda: gateway.events("tool_call"))
    assert (line["outcome"], line["sent"]) == ("cancelled", False)


def test_closing_a_stream_of_progress_cancels(gateway, service):
    aborted = threading.Event()
    service.routes["/tools/read"] = streamed(progress(1), lambda seen: seen.connection.recv(1) or aborted.set())
    body, headers = rpc("tools/call", {"name": "read"}, version=STATELESS)
    body["params"]["_meta"]["progressToken"] = 1
    with gateway.http.stream("POST", gateway.url, json=body, headers=headers | ONE) as response:
        assert next(response.iter_lines()) == "event: message"
    assert aborted.wait(20)


@pytest.mark.parametrize(
    "wrong",
    [
        {"headers": OTHER | {"Mcp-Session-Id": "a"}},
        {"headers": ONE | {"Mcp-Session-Id": "b"}},
        {"headers": ONE},
        {"request_id": "7"},
        {"request_id": None},
        {"version": STATELESS},
    ],
    ids=["another caller", "another session", "no session", "another id", "malformed", "another era"],
)
def test_only_its_own_caller_cancels_a_call(gateway, held, wrong):
    own = ONE | {"Mcp-Session-Id": "a"}
    call = held("read", LEGACY, own)
    cancel(gateway, **{"headers": own, **wrong})
    assert call.finish() == ("ok", True, False)


def test_id_that_two_clients_of_one_token_use_cancels_neither(gateway, held):
    calls = held("read", LEGACY), held("read", LEGACY)
    cancel(gateway)
    assert [call.finish()[0] for call in calls] == ["ok", "ok"]


@pytest.mark.parametrize(("accept", "has_response"), [("application/json, text/event-stream", False), ("*/*", True)])
def test_cancelled_call_gets_no_response_unless_it_must_be_json(gateway, held, accept, has_response):
    call = held("read", LEGACY, ONE | {"Accept": accept})
    cancel(gateway)
    status, body = read_reply(call.wire)
    assert status == 200
    assert "cancelled" in text_of(json.loads(body)["result"]) if has_response else b"data:" not in body


def test_each_initialize_gets_a_session_id_of_its_own(gateway):
    def session(**headers):
        reply = gateway.request("initialize", {"protocolVersion": LEGACY}, headers=ONE | headers)
        return reply.headers.get("mcp-session-id")

    assert len({session(), session(), None}) == 3
    assert session(**{"Mcp-Session-Id": "mine"}) is None
