"""Any step of any call can ask the caller, and a call that waits for the answer is charged for what it holds."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.net.test_wire import posted
from tests.sources.mcp.raw_hosts import Host
from tests.support.gateway import LEGACY, STATELESS, GatewayProcess, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.questions import CAPABILITIES, conversation
from tests.support.waiting import eventually

WITH_A_STEP_THAT_ASKS = """
from bundlegate.core import jsontext
from bundlegate.gateway.calls.pipeline import Pipeline
from bundlegate.sources.peers import UnanswerableError
execute = Pipeline._behind_breaker
async def ask_first(self, call, *rest):
    form = {"message": "Go on?", "requestedSchema": {"type": "object", "properties": {}}}
    try:
        answer = await call.ask("elicitation/create", form)
    except UnanswerableError as error:
        return call.error("tool_error", str(error))
    return await execute(self, call, *rest) if b"accept" in jsontext.encode(answer) else call.error("tool_error", "No.")
Pipeline._behind_breaker = ask_first
import bundlegate.__main__
"""


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("pay")))


@pytest.fixture(scope="module")
def asking(module_lab, service):
    gateway = GatewayProcess({"bundles": [service.bundle()]}, command=(sys.executable, "-c", WITH_A_STEP_THAT_ASKS))
    module_lab.callback(gateway.close)
    gateway.wait_listening()
    eventually(gateway.ready)
    return gateway


@pytest.mark.parametrize("action", ["accept", "decline"])
@pytest.mark.parametrize("version", [LEGACY, STATELESS])
def test_call_to_a_tool_service_can_ask_its_caller_before_it_is_sent(asking, service, version, action):
    before, sent_when_asked = len(service.calls), []

    def answer(question):
        assert question["params"]["message"] == "Go on?"
        sent_when_asked.append(len(service.calls) - before)
        return {"action": action}

    result = conversation(asking, version, "tools/call", {"name": "pay"}, answer)[-1]["result"]
    assert sent_when_asked == [0]
    assert (result["isError"], len(service.calls) - before) == ((False, 1) if action == "accept" else (True, 0))


@pytest.mark.parametrize("version", [None, LEGACY, STATELESS])
def test_caller_that_cannot_be_asked_is_told_why(asking, service, version):
    before = len(service.calls)
    assert "elicitation" in text_of(asking.call("pay", version=version))
    assert len(service.calls) == before


def test_arguments_of_waiting_calls_count_in_the_memory_budget(lab):
    host = Host(lab, "sessions")
    gateway = lab.gateway(host.bundle, limits={"maxBytesInFlight": 20 << 20})
    body, headers = rpc("tools/call", {"name": "sessions_write", "arguments": {"do": "confirm"}}, version=STATELESS)
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES
    padded = json.dumps(body).replace('"confirm"', f'"confirm"{" " * (1 << 20)}')
    headers["Content-Type"] = "application/json"
    replies = [gateway.http.post(gateway.url, content=padded, headers=headers).text for _ in range(8)]
    assert "input_required" in replies[0]
    assert "limits.maxBytesInFlight" in gateway.output + replies[-1]
    assert "input_required" not in replies[-1]


def call_that_can_be_asked(gateway, host, **arguments):
    body, headers = rpc("tools/call", {"name": f"{host.name}_write", "arguments": arguments}, version=STATELESS)
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES
    return gateway.http.post(gateway.url, json=body, headers=headers).json()


def test_probe_that_asks_its_caller_closes_the_breaker_without_waiting_for_the_answer(lab):
    host = Host(lab, "sessions")
    gateway = lab.gateway(host.bundle, circuitBreaker={"failures": 1, "openMillis": 1})
    gateway.call("sessions_write", {"do": "refuse", "status": 503, "words": "Down."})
    eventually(lambda: gateway.events("circuit_opened"))
    eventually(lambda: "inputRequests" in call_that_can_be_asked(gateway, host, do="confirm")["result"])
    assert not gateway.call("sessions_write")["isError"]


@pytest.mark.parametrize("kind", ["sessions", "stdio"])
def test_question_that_comes_with_the_result_keeps_none_of_the_memory_budget(lab, kind):
    host = Host(lab, kind)
    gateway = lab.gateway(host.bundle, limits={"maxBytesInFlight": 20 << 20})
    for _ in range(12):
        reply = call_that_can_be_asked(gateway, host, do="ask_and_answer", size=20_000, padding="x" * (1 << 20))
        assert "limits.maxBytesInFlight" not in json.dumps(reply)


def test_call_that_has_ended_while_it_waited_makes_no_room_under_the_cap(lab):
    host = Host(lab, "stdio", maxConcurrentCalls=1)
    gateway = lab.gateway(host.bundle)
    assert "inputRequests" in call_that_can_be_asked(gateway, host, do="confirm")["result"]
    assert call_that_can_be_asked(gateway, host, do="die")["result"]["isError"]  # which ends the waiting call too
    with ThreadPoolExecutor(1) as pool:
        pool.submit(eventually, lambda: not gateway.call("stdio_write", {"do": "gate", "name": "opened"})["isError"])
        try:
            eventually(lambda: host.seen("tools/call", "opened"))
            assert "maxConcurrentCalls" in text_of(gateway.call("stdio_write"))
        finally:
            (host.folder / "opened").touch()


def test_cancelling_a_round_that_another_replica_has_handed_over_stops_the_call(lab):
    host, redis = Host(lab, "sessions"), lab.redis()
    waiting, other = (lab.gateway(host.bundle, redisUrl=redis.url, defaultTimeoutMillis=60_000) for _ in range(2))
    params = {"name": "sessions_read", "arguments": {"do": "hang_once_confirmed"}}
    body, headers = rpc("tools/call", params, version=STATELESS)
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES
    asked = waiting.http.post(waiting.url, json=body, headers=headers).json()["result"]
    answers = {key: {"action": "accept"} for key in asked["inputRequests"]}
    body["params"] |= {"requestState": asked["requestState"], "inputResponses": answers}
    with socket.create_connection(("127.0.0.1", other.port)) as wire:  # Closing it cancels the request.
        wire.sendall(posted(body, "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()))
        eventually(lambda: host.seen(None, "accept"))
        assert host.seen("notifications/cancelled") == []
    [cancellation] = eventually(lambda: host.seen("notifications/cancelled"))
    assert [cancellation["params"]["requestId"]] == [each["id"] for each in host.calls]
    [line] = eventually(lambda: other.events("tool_call"))
    assert (line["outcome"], line["sent"]) == ("cancelled", True)
