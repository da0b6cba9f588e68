"""A Tool Service's event stream, as the caller gets it."""

import contextlib
import json
import threading

import pytest

from tests.support.contract import validator
from tests.support.gateway import ERAS, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.sse import EventStream
from tests.support.streaming import HEAD, event, progress, result, streamed

BOTH = "application/json, text/event-stream"
TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


@pytest.fixture(scope="module")
def service(module_lab):
    tools = tool("work"), tool("read", annotations={"readOnlyHint": True}), tool("typed", outputSchema=TOTAL)
    return module_lab.service(manifest(*tools, tool("hasty", meta={"timeoutMillis": 300})))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(), limits={"maxReplyBytes": 1_000_000}, circuitBreaker={"failures": 1000})


def message(name="work", token="t", version=None, request_id=1):
    body, headers = rpc("tools/call", {"name": name}, version=version, request_id=request_id)
    if token is not None:
        body["params"].setdefault("_meta", {})["progressToken"] = token
    return body, headers


@contextlib.contextmanager
def posted(gateway, body, headers, accept=BOTH):
    with gateway.http.stream("POST", gateway.url, json=body, headers={"Accept": accept, **headers}) as response:
        yield response


def heard(gateway, body, headers):
    """The values of progress, and the last message."""
    with posted(gateway, body, headers) as response:
        *notifications, last = EventStream(response).messages()
    return [notification["params"]["progress"] for notification in notifications], last


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("token", ["토큰", 0])
def test_progress_arrives_while_the_tool_runs(gateway, service, version, token):
    seen_first = threading.Event()
    steps = progress(1, total=2, message="조회 중", extra=1), lambda _: seen_first.wait(60), progress(1.5, total=None)
    service.routes["/tools/work"] = streamed(*steps, result())
    with posted(gateway, *message(token=token, version=version)) as response:
        stream = EventStream(response)
        first = stream.message()
        seen_first.set()
        second, last = stream.messages()
    validator("mcp.schema.json#/$defs/ProgressNotification").validate(first)
    assert first["params"] == {"progressToken": token, "progress": 1, "total": 2, "message": "조회 중"}
    assert second["params"] == {"progressToken": token, "progress": 1.5}
    assert (last["id"], text_of(last["result"]), last["result"]["isError"]) == (1, "done", False)


@pytest.mark.parametrize(
    ("token", "accept", "answer"),
    [
        (None, BOTH, streamed(progress(1), result())),
        ("t", "application/json", streamed(progress(1), result())),
        (1.5, BOTH, streamed(progress(1), result())),
        ("t", BOTH, streamed(result())),
        ("t", BOTH, "done"),
    ],
    ids=["no token", "JSON only", "bad token", "no progress", "plain service"],
)
def test_quick_call_without_progress_to_tell_stays_plain_json(gateway, service, token, accept, answer):
    service.routes["/tools/work"] = answer
    with posted(gateway, *message(token=token), accept) as response:
        assert response.headers["content-type"] == "application/json"
        assert len(response.read()) == int(response.headers["content-length"])
    assert text_of(response.json()["result"]) == "done"


def test_progress_only_rises_and_a_faulty_event_costs_no_result(gateway, service):
    faulty = [event("progress", {"progress": "SECRET"}), b"event: progress\ndata: {\n\n", event("other", 1)]
    steps = progress(1), progress(1), *faulty, progress(0), progress(2), result(), progress(3), result("again")
    service.routes["/tools/work"] = streamed(*steps)
    values, last = heard(gateway, *message())
    assert (values, text_of(last["result"])) == ([1, 2], "done")
    [line] = gateway.events("progress_dropped")
    assert line["error"] == "progress must be of type number, not string"


def test_read_that_is_sent_again_does_not_go_back(gateway, service):
    def answer(seen):
        chunk = progress(1) + progress(2)
        cut = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 9999\r\n\r\n" + chunk
        seen.connection.sendall(cut if len(service.calls) == 1 else HEAD + chunk + progress(3) + result())

    service.seen.clear()
    service.routes["/tools/read"] = answer
    assert heard(gateway, *message("read"))[0] == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        b'event:result\ndata:{"content":[{"type":"text","text":"%b"}]}\n\n',
        b"\xef\xbb\xbfevent: result\r\n: note\r\nid: 1\r\n"
        b'data: {"content":\r\ndata: [{"type":"text","text":"%b"}]}\r\n\r\n',
    ],
    ids=["as Spring writes it", "BOM, CRLF and several lines"],
)
def test_every_spelling_of_an_event_is_read_byte_by_byte(gateway, service, text):
    words = "계약\u2028완료"
    service.routes["/tools/work"] = streamed(*(bytes([byte]) for byte in text % words.encode()))
    assert text_of(gateway.call("work")) == words


@pytest.mark.parametrize(
    ("name", "steps", "words"),
    [
        ("work", [progress(1)], "ended without a result event. The outcome is unknown"),
        ("work", [result()[:-1]], "ended without a result event"),
        ("work", [event("result", {"total": 1})], "content is required"),
        ("work", [b"event: result\n\n"], "cannot be read as JSON"),
        ("work", [b": " + b"x" * 1_000_000], "limits.maxReplyBytes"),
        ("work", [result("No such contract.", isError=True)], "No such contract."),
        ("work", [event("error", {"status": 409, "body": "이미 해지"})], "(HTTP 409): 이미 해지"),
        ("work", [event("error", {"status": 200})], "its error event is not valid: status"),
        ("typed", [result(structuredContent={"total": "1"})], "total must be of type number"),
        ("hasty", [progress(1), lambda seen: seen.connection.recv(1)], "timed out"),
    ],
)
def test_stream_without_a_good_result_is_an_error_that_names_the_cause(gateway, service, name, steps, words):
    service.routes[f"/tools/{name}"] = streamed(*steps)
    outcome = gateway.call(name)
    assert outcome["isError"]
    assert words in text_of(outcome)


@pytest.mark.parametrize(
    ("label", "words"),
    [(b";charset=EUC-KR", "완료"), (b"", 'the charset "utf-8"'), (b";charset=zlib", 'the charset "zlib"')],
)
def test_stream_is_read_in_its_charset_or_refused(gateway, service, label, words):
    reply = HEAD.replace(b"event-stream", b"event-stream" + label) + result("완료").decode().encode("euc-kr")
    service.routes["/tools/work"] = lambda seen: seen.connection.sendall(reply)
    assert words in text_of(gateway.call("work"))


def test_result_keeps_its_digits(gateway, service):
    text = b'event: result\ndata: {"content":[],"structuredContent":{"total":12345678901234567.10}}\n\n'
    service.routes["/tools/typed"] = streamed(text)
    assert '{"total":12345678901234567.10}' in gateway.request("tools/call", {"name": "typed"}).text


def test_batch_shares_one_stream(gateway, service):
    service.routes["/tools/work"] = streamed(progress(1), result())
    batch = [message(token=number, request_id=number)[0] for number in (1, 2)]
    with posted(gateway, batch, {}) as response:
        *notifications, last = EventStream(response).messages()
    assert sorted(notification["params"]["progressToken"] for notification in notifications) == [1, 2]
    assert [reply["id"] for reply in last] == [1, 2]


def test_flood_reaches_the_caller_in_order_and_ends_with_the_result(gateway, service):
    service.routes["/tools/work"] = streamed(b"".join(map(progress, range(10_000))), result())
    values, last = heard(gateway, *message())
    assert values == sorted(set(values))
    assert (values[-1], text_of(last["result"])) == (9999, "done")
    assert json.loads(gateway.request("ping").text)["result"] == {}
