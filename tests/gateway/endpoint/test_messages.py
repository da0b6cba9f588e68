"""JSON-RPC over POST, and the versions that have a handshake."""

import json

import pytest

from tests.support.gateway import ERAS, LEGACY, STATELESS, rpc, text_of
from tests.support.needs import EXAMPLES
from tests.support.sse import EventStream

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def refusal(reply):
    assert reply.headers["content-type"] == "application/json"
    assert reply.json()["jsonrpc"] == "2.0"
    return reply.status_code, reply.json()["error"]["code"]


def test_bare_list_equals_the_example_at_any_public_path(lab):
    service = lab.service(json.loads((EXAMPLES / "manifest-response.json").read_bytes()))
    expected = json.loads((EXAMPLES / "tools-list-response.json").read_bytes())
    bundle = service.bundle("insurance-processing", ignoreManifestEndpoints=True)
    for path, spellings in {"/": ["/"], "/a/mcp/": ["/a/mcp", "/a/mcp/"]}.items():
        gateway = lab.gateway(bundle, publicPath=path)
        for spelling in spellings:
            body = {"jsonrpc": "2.0", "id": expected["id"], "method": "tools/list"}
            assert gateway.http.post(gateway.origin + spelling, json=body).json() == expected
        assert gateway.http.post(gateway.origin + "/mcp", json=body).status_code == 404


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [(v, v) for v in ("2024-11-05", "2025-03-26", "2025-06-18", LEGACY)] + [(STATELESS, LEGACY), ("1.0", LEGACY)],
)
def test_initialize_agrees_on_a_version(gateway, asked, agreed):
    reply = gateway.request("initialize", {"protocolVersion": asked, "capabilities": {}})
    assert reply.json()["result"]["protocolVersion"] == agreed
    assert reply.json()["result"]["capabilities"] == {"tools": {"listChanged": True}}
    assert gateway.result("ping", version=agreed) == {}
    assert list(gateway.result("tools/list", version=agreed)) == ["tools"]


@pytest.mark.parametrize("message", [INITIALIZED, {"jsonrpc": "2.0", "id": 1, "result": {}}, [INITIALIZED]])
def test_message_that_takes_no_answer_gets_an_empty_202(gateway, message):
    reply = gateway.http.post(gateway.url, json=message)
    assert (reply.status_code, reply.content) == (202, b"")


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("method", ["tools/list", "no/such"])
@pytest.mark.parametrize(
    "spelt", ["0", "-7", '""', '"1"', '"계약"', "9007199254740993", "9" * 40, "1.0", "1E3", "1e400"]
)
def test_id_comes_back_as_it_was_sent(gateway, version, method, spelt):
    body, headers = rpc(method, version=version, request_id="ID")
    reply = gateway.http.post(gateway.url, content=json.dumps(body).replace('"ID"', spelt), headers=headers)
    assert f'"id":{spelt},' in reply.text
    assert ("result" in reply.json()) == (method == "tools/list")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        *[(text, -32700) for text in (b"", b"{", b"\xff", b'"\\ud800"', b"NaN", b"1e99999", b"9" * 5000, b"{}{}")],
        *[(text, -32600) for text in (b"null", b"1.5", b'"ping"', b"{}", b"[]")],
        *[
            (json.dumps(PING | change).encode(), -32600)
            for change in ({"id": None}, {"id": 1.5}, {"id": True}, {"id": []}, {"jsonrpc": "1.0"}, {"params": [1]})
        ],
    ],
    ids=lambda value: str(value)[:60],
)
def test_malformed_message_gets_400(gateway, body, code):
    assert refusal(gateway.http.post(gateway.url, content=body)) == (400, code)


@pytest.mark.parametrize("version", ERAS)
def test_no_value_in_any_field_causes_an_internal_error(gateway, version):
    odd = ["null", "true", "1.5", "1e4000", "9" * 30, '""', '"\\u0000"', "[]", "[{}]", "{}", '{"0":1.5}']
    fields = ["name", "arguments", "cursor", "protocolVersion", "clientInfo", "notifications", "_meta"]
    version_key = "io.modelcontextprotocol/protocolVersion"
    changes = [{field: "ODD"} for field in fields] + [{"_meta": {version_key: "ODD"}}]
    for method in ("tools/call", "tools/list", "initialize"):
        body, headers = rpc(method, {"name": "mirrored", "protocolVersion": LEGACY}, version=version)
        for change in [*changes, {"arguments": {"count": "ODD"}}]:
            text = json.dumps(body | {"params": body["params"] | change})
            for value in odd:
                reply = gateway.http.post(gateway.url, content=text.replace('"ODD"', value), headers=headers)
                assert reply.status_code in (200, 400, 404), (method, change, value)


def test_unknown_id_is_null_in_old_versions_and_absent_in_new_ones(gateway):
    assert gateway.http.post(gateway.url, content="{").json()["id"] is None
    assert "id" not in gateway.http.post(gateway.url, content="{", headers={"MCP-Protocol-Version": LEGACY}).json()


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("server/discover", {}, -32601),
        ("tools/call", {"name": "nope"}, -32602),
        ("tools/call", {}, -32602),
        ("tools/list", {"cursor": "2"}, -32602),
    ],
)
def test_errors_of_a_method_come_with_200_before_2026(gateway, method, params, code):
    assert refusal(gateway.request(method, params, version=LEGACY)) == (200, code)


def test_batch_answers_each_request_on_its_own(gateway):
    call, _ = rpc("tools/call", {"name": "echo", "arguments": {"a": 1}}, request_id="call")
    initialize, _ = rpc("initialize", {"protocolVersion": LEGACY}, request_id=3)
    listen, _ = rpc("subscriptions/listen", {"notifications": {}}, version=STATELESS, request_id=4)
    answers = gateway.http.post(gateway.url, json=[PING, INITIALIZED, call, 7, initialize, listen]).json()
    assert [answer["id"] for answer in answers] == [1, "call", None, 3, 4]
    assert text_of(answers[1]["result"]) == '{"a":1}'
    assert [answer["error"]["code"] for answer in answers[2:]] == [-32600, -32600, -32020]


@pytest.mark.parametrize("version", ["2025-06-18", *ERAS])
def test_later_versions_have_no_batches(gateway, version):
    reply = gateway.http.post(gateway.url, json=[PING], headers={"MCP-Protocol-Version": version})
    assert refusal(reply) == (400, -32600)


def test_batch_limit_is_exact_and_named(gateway):
    assert len(gateway.http.post(gateway.url, json=[PING] * 20).json()) == 20
    reply = gateway.http.post(gateway.url, json=[PING] * 21)
    assert refusal(reply) == (400, -32600)
    assert "maxBatchMessages" in reply.text


@pytest.mark.parametrize("depth", [128, 129, 40_000])
def test_nesting_limit_of_the_arguments_is_exact_and_named(gateway, depth):
    text = json.dumps(rpc("tools/call", {"name": "echo", "arguments": {"a": "DEEP"}})[0])
    reply = gateway.http.post(gateway.url, content=text.replace('"DEEP"', "[" * (depth - 1) + "]" * (depth - 1)))
    assert (reply.status_code, "maxJsonDepth" in reply.text) == ((200, False) if depth == 128 else (400, True))


@pytest.mark.parametrize("framing", [bytes, lambda body: iter([body])], ids=["length", "chunked"])
def test_size_limit_is_exact_and_named(gateway, framing):
    body = json.dumps(PING).encode().ljust(100_000)
    assert gateway.http.post(gateway.url, content=framing(body)).status_code == 200
    reply = gateway.http.post(gateway.url, content=framing(body + b" "))
    assert refusal(reply) == (413, -32600)
    assert "maxRequestBytes" in reply.text


@pytest.mark.parametrize("accept", [None, "*/*", "application/*", "text/event-stream, application/json;q=0.5"])
def test_json_is_sent_whenever_it_is_accepted(gateway, accept):
    request = gateway.http.build_request("POST", gateway.url, json=PING, headers={"Accept": accept or ""})
    if accept is None:
        del request.headers["accept"]
    assert gateway.http.send(request).json()["result"] == {}


@pytest.mark.parametrize("accept", ["text/event-stream", "application/json;q=0, */*"])
def test_client_that_accepts_only_events_gets_one_event(gateway, accept):
    reply = gateway.request("ping", headers={"Accept": accept})
    assert reply.headers["content-type"] == "text/event-stream"
    assert list(EventStream(reply).messages()) == [{"jsonrpc": "2.0", "id": 1, "result": {}}]


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", "/other", {}, 404),
        ("POST", "/mcp/other", {}, 404),
        ("GET", "/schema", {}, 404),
        ("GET", "/%ff%00", {}, 404),
        ("POST", "/healthz", {}, 405),
        ("DELETE", "/mcp", {}, 405),
        ("PROPFIND", "/mcp/", {}, 405),
        ("GET", "/mcp", {"MCP-Protocol-Version": STATELESS}, 405),
        ("GET", "/mcp", {"MCP-Protocol-Version": b"\xff"}, 400),
        ("POST", "/mcp", {"Host": b"\xff"}, 403),
        ("GET", "/mcp", {"Accept": "application/json"}, 406),
        ("POST", "/mcp", {"Accept": "text/html"}, 406),
        ("POST", "/mcp", {"Content-Type": "text/plain"}, 415),
    ],
)
def test_http_refusal_is_a_json_rpc_error_without_a_trace(gateway, method, path, headers, status):
    reply = gateway.http.request(method, gateway.origin + path, headers=headers)
    assert refusal(reply)[0] == status
    assert ("allow" in reply.headers) == (status == 405)
    assert ".py" not in reply.text


def test_trailing_slash_is_served_without_a_redirect(gateway):
    assert gateway.result("ping", url=gateway.url + "/") == {}


@pytest.mark.parametrize(
    ("version", "types"),
    [("2024-11-05", ["text", "text"]), (None, ["audio", "text"]), ("2025-06-18", ["audio", "resource_link"])],
)
def test_block_that_a_version_lacks_becomes_text(gateway, version, types):
    assert [block["type"] for block in gateway.call("blocks", version=version)["content"]] == types
