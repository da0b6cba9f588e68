"""Whatever a server does, its own callers get a clear error, and a write is sent once."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from tests.sources.mcp.raw_hosts import KINDS, OVER_HTTP, Client, Host, gateway_of
from tests.support.gateway import ERAS, STATELESS
from tests.support.service import Answer
from tests.support.streaming import HEAD
from tests.support.waiting import eventually

UNKNOWN = "The outcome is unknown"
MAX_BYTES = 100_000


@pytest.fixture(scope="module")
def hosts(module_lab):
    """The tool `hasty` soon times out."""
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("write", "read", "hasty")]
    tools[1]["annotations"] = {"readOnlyHint": True}
    settings = {"script": {"tools": tools}, "overrides": {"hasty": {"timeoutMillis": 700}}}
    return {kind: Host(module_lab, kind, **settings) for kind in KINDS}


@pytest.fixture(scope="module")
def operator(module_lab, hosts):
    return gateway_of(module_lab, *hosts.values(), limits={"maxReplyBytes": MAX_BYTES})


@pytest.fixture
def ann(operator, hosts):
    """Her sessions are open, and no server has seen anything."""
    client = Client(operator)
    for host in hosts.values():
        client.text(host)
        (host.folder / "journal").write_text("")
    yield client
    for kind in OVER_HTTP:
        hosts[kind].http.before = lambda _seen: None
    assert '"level":"error"' not in operator.gateway.output.replace(" ", "")
    assert "Traceback" not in operator.gateway.output


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_transport_serves_each_era(operator, hosts, kind, era):
    client = Client(operator, version=era)
    assert client.tools(hosts[kind]) == ["hasty", "read", "write"]
    assert client.text(hosts[kind], "large", size=70_000) == "x" * 70_000


@pytest.mark.parametrize("kind", KINDS)
def test_hang_times_out_and_the_server_is_told(operator, hosts, ann, kind):
    host = hosts[kind]
    with Client(operator, "bob").busy(host):
        problem = ann.failure(host, "hang", "hasty")
    assert "timed out (timeout: 700 ms)" in problem
    assert UNKNOWN in problem
    (call,) = host.seen("tools/call", "hang")
    if kind != "stateless":
        (told,) = eventually(lambda: host.seen("notifications/cancelled"))
        assert (told["params"]["requestId"], told["session"]) == (call["id"], call["session"])
    assert ann.text(host) == call["session"]


@pytest.mark.parametrize("kind", ["sessions", "old_sse", "stdio"])
def test_cancellation_reaches_the_server_and_spares_a_caller_with_the_same_id(operator, hosts, ann, kind):
    host = hosts[kind]
    with Client(operator, "bob").busy(host), ThreadPoolExecutor(1) as pool:
        reply = pool.submit(ann.reply, host, "hang")
        (call,) = eventually(lambda: host.seen("tools/call", "hang"))
        ann.post(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        assert "timed out" not in reply.result().text
        (told,) = eventually(lambda: host.seen("notifications/cancelled"))
    assert (told["params"]["requestId"], told["session"]) == (call["id"], call["session"])


@pytest.mark.parametrize("kind", KINDS)
def test_death_during_a_write_is_told_to_that_caller_alone(operator, hosts, ann, kind):
    host = hosts[kind]
    with Client(operator, "bob").busy(host):
        problem = ann.failure(host, "die")
    assert UNKNOWN in problem
    assert {"stdio": "exited with code 3", "old_sse": "its event stream has ended"}.get(kind, "dropped") in problem
    ann.text(host)
    assert len(host.seen("tools/call", '"die')) == 1


@pytest.mark.parametrize(("kind", "times"), [("sessions", 2), ("stateless", 2), ("old_sse", 2), ("stdio", 1)])
def test_read_is_sent_once_more_unless_it_ends_a_program(hosts, ann, kind, times):
    assert UNKNOWN not in ann.failure(hosts[kind], "die", "read")
    assert len(hosts[kind].calls) == times


@pytest.mark.parametrize("kind", OVER_HTTP)
def test_restart_between_calls_goes_unnoticed(hosts, ann, kind):
    host = hosts[kind]
    host.http.restart()
    # Whoever calls before the gateway has seen the stream end is told that the outcome is unknown.
    ann.text(host, tool="read")
    ann.text(host)
    assert len(host.seen("tools/call", '"write"')) == 1


@pytest.mark.parametrize("kind", OVER_HTTP)
def test_server_that_is_down_is_unreachable_and_serves_again_at_once(operator, hosts, ann, kind):
    host = hosts[kind]
    host.http.service.stop()
    try:
        assert host.refreshed(operator)["outcome"] == "failed"
        problem = ann.failure(host)
        assert "no connection could be made. The call was not sent." in problem
        assert ann.tools(host) == ["hasty", "read", "write"]
        ann.text(hosts["stdio"])
    finally:
        host.http.service.start()
    Client(operator, "bob").text(host)


def test_router_that_answers_404_during_a_restart_does_not_change_the_transport(operator, hosts, ann):
    host = hosts["sessions"]
    host.http.before = lambda _seen: Answer("no such route", 404)
    assert host.refreshed(operator)["outcome"] == "failed"
    host.http.before = lambda _seen: None
    Client(operator, "bob").text(host)


def _rpc_error(request_id, words, status):
    return Answer({"jsonrpc": "2.0", "id": request_id, "error": {"code": -32000, "message": words}}, status)


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("old_sse", lambda _: Answer("Could not find session", 404)),
        ("sessions", lambda _: _rpc_error(None, "Bad Request: Server not initialized", 400)),
        ("sessions", lambda id_: _rpc_error(id_, "Bad Request: No valid session ID provided", 400)),
        ("sessions", lambda id_: _rpc_error(id_, "Session not found", 404)),
        ("sessions", lambda _: Answer("Session not found", 404)),
    ],
)
def test_forgotten_session_is_opened_again_for_all_its_calls(hosts, ann, kind, refusal):
    host, together = hosts[kind], Barrier(3)
    old = ann.text(host)

    def wait_for_the_others(seen):
        if b"tools/call" in seen.body and old in seen.path + str(seen.headers):
            together.wait(10)

    host.http.forgotten, host.http.before = refusal, wait_for_the_others
    host.http.sessions.discard(old)
    with ThreadPoolExecutor(3) as pool:
        (new,) = set(pool.map(ann.text, [host] * 3))
    assert new != old
    assert [call["session"] for call in host.calls] == [old, new, new, new]


def test_server_that_forgets_every_session_is_tried_twice(hosts, ann):
    host, tries = hosts["sessions"], []

    def forget_before_a_call(seen):
        if b"tools/call" in seen.body:
            tries.append(1)
            host.http.sessions.discard(seen.headers["Mcp-Session-Id"])

    host.http.before, host.http.forgotten = forget_before_a_call, lambda _id: Answer(status=404)
    assert "no longer knows the gateway's session or version (HTTP 404). The call was not sent." in ann.failure(host)
    assert len(tries) == 2


@pytest.mark.parametrize(
    ("kind", "status", "as_answer"),
    [
        *[(kind, status, False) for kind in OVER_HTTP for status in (307, 400, 401, 429, 500, 503)],
        *[(kind, status, True) for kind in ("sessions", "stateless") for status in (400, 404)],
        *[(kind, 404, False) for kind in ("sessions", "stateless")],
    ],
)
def test_write_that_ran_and_was_refused_is_not_sent_again(hosts, ann, kind, status, as_answer):
    host = hosts[kind]
    reply = ann.reply(host, "refuse", status=status, words="the browser session has expired", as_answer=as_answer)
    assert ("session has expired" if as_answer else f"HTTP {status}") in reply.text
    assert "not sent" not in reply.text
    (call,) = host.calls
    assert ann.text(host) == call["session"]


def test_stream_that_breaks_is_resumed_and_runs_nothing_again(hosts, ann):
    host, posts = hosts["sessions"], []

    def in_two_parts(seen):
        if b"tools/call" in seen.body:
            posts.append(json.loads(seen.body)["id"])
            return Answer("id: e1\nretry: 10\ndata:\n\n", content_type="text/event-stream")
        if seen.headers.get("Last-Event-ID") == "e1":
            response = {"jsonrpc": "2.0", "id": posts[0], "result": {"content": [{"type": "text", "text": "rest"}]}}
            return Answer(f"data: {json.dumps(response)}\n\n", content_type="text/event-stream")

    host.http.before = in_two_parts
    assert (ann.text(host), len(posts)) == ("rest", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_answer_with_another_id_reaches_nobody(operator, hosts, ann, kind):
    with Client(operator, "bob").busy(hosts[kind]):
        problem = ann.failure(hosts[kind], "wrong_id", "hasty")
    assert "it answered with the id of another request" in problem
    assert UNKNOWN in problem
    assert "meant for another" not in problem


@pytest.mark.parametrize("kind", ["sessions", "old_sse", "stdio"])
def test_answer_with_the_id_of_another_callers_request_does_not_reach_it(operator, hosts, ann, kind):
    with Client(operator, "bob").busy(hosts[kind]) as bobs:
        forged = f'{{}},"id":{bobs["id"]}'
        assert "the id of another request" in ann.failure(hosts[kind], "result", "hasty", text=forged)


@pytest.mark.parametrize("kind", KINDS)
def test_second_answer_is_not_taken_for_the_next_call(hosts, ann, kind):
    assert ann.text(hosts[kind], "twice") == "first"
    assert ann.text(hosts[kind], "large", size=1) == "x"


@pytest.mark.parametrize("kind", KINDS)
def test_flood_of_progress_ends_with_the_result(hosts, ann, kind):
    params = {"name": f"{kind}_write", "arguments": {"do": "progress", "count": 3000}, "_meta": {"progressToken": "p"}}
    lines = ann.request("tools/call", params).text.splitlines()
    *reports, last = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    steps = [report["params"]["progress"] for report in reports]
    assert (steps, steps[-1]) == (sorted(set(steps)), 2999)
    assert {report["params"]["progressToken"] for report in reports} == {"p"}
    assert last["result"]["content"][0]["text"] == "done"


@pytest.mark.parametrize("size", [MAX_BYTES + 1, 5 * MAX_BYTES])
@pytest.mark.parametrize("kind", KINDS)
def test_reply_over_the_limit_is_refused(hosts, ann, kind, size):
    assert f"larger than {MAX_BYTES} bytes" in ann.failure(hosts[kind], "large", size=size)
    ann.text(hosts[kind])


@pytest.mark.parametrize("id_last", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_reply_over_the_limit_fails_its_own_call_and_ends_no_session(hosts, ann, kind, id_last):
    with ann.busy(hosts[kind]) as call:
        problem = ann.failure(hosts[kind], "large", size=5 * MAX_BYTES, id_last=id_last)
    assert f"is larger than {MAX_BYTES} bytes (limits.maxReplyBytes)" in problem
    assert ann.text(hosts[kind]) == call["session"]


def test_call_is_answered_on_an_old_stream_whose_session_another_call_has_found_forgotten(hosts, ann):
    host = hosts["old_sse"]
    host.http.forgotten = lambda _id: Answer(status=404)

    def accept_at_once(post):
        if b'"gate"' in post.body:
            post.connection.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    host.http.before = accept_at_once
    with ann.busy(host) as call:
        host.http.sessions.discard(call["session"])
        for _ in range(2):
            assert "timed out" in ann.failure(host, "hang", "hasty")
    eventually(lambda: call["session"] not in host.http.streams)


@pytest.mark.parametrize("kind", KINDS)
def test_result_that_is_not_mcp_is_refused(hosts, ann, kind):
    assert "is not valid MCP" in ann.failure(hosts[kind], "result", text='{"content": 7}')


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer("<html>Sign in</html>", content_type="text/html"), "its reply is not JSON-RPC"),
        (Answer([{"method": "notifications/message"}] * 1001), "it is a batch of over 1000 messages"),
        (Answer(status=202), "it answered HTTP 202 without a response"),
        (Answer(": nothing\n\n", content_type="text/event-stream"), "its event stream ended without a response"),
    ],
)
def test_reply_without_a_response_is_named(hosts, ann, answer, words):
    hosts["stateless"].http.before = lambda _seen: answer
    assert words in ann.failure(hosts["stateless"])


def test_old_server_cannot_name_an_endpoint_elsewhere(module_lab, operator, hosts, ann):
    other, host = module_lab.service(), hosts["old_sse"]
    event = f"event: endpoint\ndata: {other.url}/messages\n\n".encode()
    host.http.before = lambda seen: seen.method == "GET" and Answer(event, content_type="text/event-stream")
    assert "an endpoint on another origin" in Client(operator).failure(host)
    assert other.seen == []


def test_deadline_closes_the_request_to_a_stateless_server(operator, hosts, ann):
    host, closed = hosts["stateless"], []

    def until_closed(seen):
        seen.connection.sendall(HEAD)
        closed.append(seen.connection.recv(1))
        return Answer()

    host.http.before = lambda seen: b"tools/call" in seen.body and until_closed(seen)
    Client(operator, version=STATELESS).failure(host, tool="hasty")
    assert eventually(lambda: closed) == [b""]


def test_server_that_hangs_at_the_handshake_has_not_got_the_call(operator, hosts, ann):
    host, released = hosts["sessions"], Event()
    host.http.before = lambda _seen: released.wait(10) and None
    problem = Client(operator).failure(host, tool="hasty")
    released.set()
    assert "Meanwhile it opened no session. The call was not sent." in problem
    eventually(lambda: host.seen("notifications/initialized"))
    assert host.calls == []
