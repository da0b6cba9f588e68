"""What only a raw socket can send."""

import http.client
import json
import socket

import pytest

from tests.support.gateway import rpc, text_of

CALL = json.dumps(rpc("tools/call", {"name": "echo", "arguments": {"a": 1}})[0]).encode()
POST = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
GET = b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAAAAIAAAAB\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(CALL)
CHUNKED = b"Transfer-Encoding: chunked\r\n"
EXPECT = b"Expect: 100-continue\r\n"


@pytest.fixture
def wire(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=20) as connection:
        yield connection
    assert gateway.result("ping") == {}
    assert not [line for line in gateway.events("library") if line["level"] == "error"]


def posted(message, headers=b""):
    body = json.dumps(message).encode()
    return POST + headers + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def read_reply(wire):
    with http.client.HTTPResponse(wire) as reply:
        reply.begin()
        return reply.status, reply.read()


@pytest.mark.parametrize("expect", [b"", EXPECT], ids=["at-once", "expect"])
@pytest.mark.parametrize("framing", [LENGTH, CHUNKED], ids=["length", "chunked"])
def test_offer_of_h2c_keeps_the_body_and_the_connection(gateway, wire, framing, expect):
    body = CALL if framing == LENGTH else b"%x\r\n%b\r\n0\r\n\r\n" % (len(CALL), CALL)
    for _ in range(2):
        wire.sendall(POST + H2C + framing + expect + b"\r\n" + (b"" if expect else body))
        if expect:
            assert wire.recv(1000).startswith(b"HTTP/1.1 100")
            wire.sendall(body)
        assert text_of(json.loads(read_reply(wire)[1])["result"]) == '{"a":1}'
    assert "upgrade" not in gateway.output


def test_declared_size_past_the_limit_is_refused_before_the_body(wire):
    wire.sendall(POST + b"Content-Length: 100001\r\n" + EXPECT + b"\r\n")
    assert wire.recv(1000).startswith(b"HTTP/1.1 413")


def test_chunked_body_is_refused_before_it_ends(wire):
    wire.sendall(POST + CHUNKED + b"\r\n" + b"1000\r\n%b\r\n" % (b" " * 4096) * 25)
    assert read_reply(wire)[0] == 413


def test_connection_serves_the_next_request_after_a_refusal_that_read_no_body(wire):
    wire.sendall(POST + b"Content-Type: text/plain\r\n" + LENGTH + b"\r\n")
    assert read_reply(wire)[0] == 415
    wire.sendall(CALL + POST + LENGTH + b"\r\n" + CALL)
    assert read_reply(wire)[0] == 200


def test_http_1_0_as_nginx_sends_it_gets_answers(wire):
    wire.sendall(POST.replace(b"1.1", b"1.0") + LENGTH + b"\r\n" + CALL)
    assert read_reply(wire)[0] == 200


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"POST /", b"a"),
        (POST + b"X-Long: ", b"a"),
        (POST, b"X-Many: a\r\n"),
        (POST + CHUNKED + b"\r\n1;", b"a"),
        (POST + CHUNKED + b"\r\n0\r\n", b"X-Trailer: a\r\n"),
        (GET, b"a"),
    ],
    ids=["target", "one-header", "many-headers", "chunk-extension", "trailers", "behind-a-stream"],
)
def test_input_that_never_ends_is_cut_off(wire, start, piece):
    wire.sendall(start)
    block = piece * (2**20 // len(piece))
    with pytest.raises(ConnectionError):
        wire.sendall(block * 64)


@pytest.mark.parametrize(
    "text",
    [
        b"hello\r\n\r\n",
        POST + b"Content-Length: -1\r\n\r\n",
        POST + b"X-Long: %b\r\n\r\n" % (b"a" * 20_000),
    ],
    ids=["not-http", "bad-length", "long-header"],
)
def test_broken_http_gets_a_json_rpc_error(wire, text):
    wire.sendall(text)
    status, body = read_reply(wire)
    assert (status, json.loads(body)["error"]["code"]) == (400, -32600)


def test_broken_http_behind_a_good_request_gets_a_json_rpc_error(wire):
    wire.sendall(posted(rpc("ping")[0]) + b"hello\r\n\r\n")
    with wire.makefile("rb") as received:
        good, _, bad = received.read().partition(b"HTTP/1.1 400")
    assert good.startswith(b"HTTP/1.1 200")
    assert json.loads(bad.partition(b"\r\n\r\n")[2])["error"]["code"] == -32600


def test_broken_body_gets_one_json_rpc_error(wire):
    wire.sendall(POST + CHUNKED + b"\r\nnot a size\r\n")
    assert read_reply(wire)[0] == 400
    assert wire.recv(1) == b""


def test_caller_that_closes_its_side_after_a_call_gets_its_result(wire):
    wire.sendall(POST + LENGTH + b"\r\n" + CALL)
    wire.shutdown(socket.SHUT_WR)
    assert text_of(json.loads(read_reply(wire)[1])["result"]) == '{"a":1}'
    assert wire.recv(1) == b""


def test_caller_that_leaves_in_mid_body_is_not_an_error(gateway, wire):
    wire.sendall(POST + LENGTH + b"\r\n" + CALL[:10])
    wire.shutdown(socket.SHUT_WR)
    assert wire.recv(1000) == b""
    assert not gateway.events("request_failed")


def test_caller_that_closes_its_side_after_the_request_gets_the_list(gateway):
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=20) as wire:
            wire.sendall(posted(rpc("tools/list")[0]))
            wire.shutdown(socket.SHUT_WR)
            assert json.loads(read_reply(wire)[1])["result"]["tools"]


def test_pipelined_requests_are_answered_in_order_before_the_connection_closes(wire):
    for number, method in enumerate(["ping", "tools/call", "tools/list", "ping"]):
        closing = b"Connection: close\r\n" if number == 3 else b""
        wire.sendall(posted({**json.loads(CALL), "method": method, "id": number}, closing))
    with wire.makefile("rb") as received:
        replies = [json.loads(text.partition(b"\r\n\r\n")[2]) for text in received.read().split(b"HTTP/1.1 200")[1:]]
    assert [reply["id"] for reply in replies if "result" in reply] == [0, 1, 2, 3]


@pytest.mark.parametrize(("host", "status"), [(b"localhost:1", 200), (b"example.com", 403)])
def test_whole_url_as_the_target_is_served_and_its_host_counts(wire, host, status):
    wire.sendall(POST.replace(b"/mcp", b"http://%b/mcp?a" % host) + LENGTH + b"\r\n" + CALL)
    assert read_reply(wire)[0] == status


@pytest.mark.parametrize("method", ["ping", "tools/list"])
def test_empty_array_stands_for_no_params(gateway, method):
    assert "result" in gateway.http.post(gateway.url, json={**rpc(method)[0], "params": []}).json()


def test_event_holds_no_character_that_a_parser_takes_for_a_line_break(gateway):
    words = "a\u2028b\u2029c\x85d"
    params = {"name": "echo", "arguments": {"a": words}}
    lines = gateway.request("tools/call", params, headers={"Accept": "text/event-stream"}).text.splitlines()
    assert json.loads(text_of(json.loads(lines[1].removeprefix("data: "))["result"])) == {"a": words}
