"""What a Tool Service receives: the address, the body and the headers."""

import pytest

from tests.support.gateway import ERAS, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

TOKEN = "agent-token-0123456789"
PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
API_KEY = "service-key-0123456789"
PAYMENT = {
    "type": "object",
    "properties": {
        "account": {"type": "string", "minLength": 3},
        "amount": {"type": "number", "maximum": 0.1, "multipleOf": 0.01},
        "count": {"type": "integer", "maximum": 2**53},
        "mail": {"type": "string", "format": "email"},
    },
    "required": ["account"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def elsewhere(module_lab):
    return module_lab.service()


@pytest.fixture(scope="module")
def shared_service(module_lab, elsewhere):
    service = module_lab.service()
    service.manifest = manifest(
        tool("echo"),
        tool("a/b.c"),
        tool("pay", inputSchema=PAYMENT),
        tool("capped", inputSchema={"type": "object", "properties": {"rate": {"maximum": 100.0}}}),
        tool("both", endpoint="/first", meta={"endpoint": "/second"}),
        tool("meta", meta={"endpoint": "second?v=a%2Fb"}),
        tool("korean", endpoint="/계약"),
        tool("absolute", endpoint=f"{service.url}/other/x"),
        tool("trusted", endpoint=f"{elsewhere.url}/y"),
        tool("renamed", meta={"aliases": ["old"]}),
        tool("unlisted", meta={"listed": False}),
        tool("disabled", meta={"enabled": False, "aliases": ["disabled-alias"]}),
    )
    service.routes["/prefixed"] = manifest(tool("p"), tool("q", endpoint="/own"), bundle_id="prefixed", endpoint="/v2")
    service.routes["/ignoring"] = manifest(tool("i", endpoint=f"{elsewhere.url}/i"), bundle_id="ignoring", endpoint="/")
    return service


@pytest.fixture(scope="module")
def gateway(module_lab, shared_service, elsewhere):
    url = shared_service.url
    gateway = module_lab.gateway(
        shared_service.bundle(
            trustedOrigins=[elsewhere.url],
            forwardHeaders=["X-Employee-Id", "x-api-key"],
            headers={"X-Api-Key": API_KEY},
        ),
        # A cookie jar ignores IP addresses, so only a host name can show that there is none.
        shared_service.bundle(
            "prefixed", manifestUrl=f"{url}/prefixed", baseEndpoint=f"http://localhost:{shared_service.port}/tools/"
        ),
        shared_service.bundle("ignoring", manifestUrl=f"{url}/ignoring", ignoreManifestEndpoints=True),
        auth={"tokens": [{"subject": "agent", "token": TOKEN}]},
        refreshIntervalMillis=3_600_000,
    )
    gateway.http.headers["Authorization"] = f"Bearer {TOKEN}"
    return gateway


@pytest.fixture
def service(shared_service, gateway):
    shared_service.seen.clear()
    shared_service.routes.clear()
    return shared_service


def call_with(gateway, name, arguments):
    """Sends the arguments as they are spelt."""
    body = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}}}'
    return gateway.http.post(gateway.url, content=body, headers={"Content-Type": "application/json"}).json()["result"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("echo", "/tools/echo"),
        ("a/b.c", "/tools/a/b.c"),
        ("both", "/tools/first"),
        ("meta", "/tools/second?v=a%2Fb"),
        ("korean", "/tools/%EA%B3%84%EC%95%BD"),
        ("absolute", "/other/x"),
        ("p", "/tools/v2/p"),
        ("q", "/tools/own"),
        ("i", "/tools/i"),
        ("old", "/tools/renamed"),
        ("unlisted", "/tools/unlisted"),
    ],
)
def test_call_is_one_json_post_to_the_tools_address(gateway, service, name, path):
    assert text_of(gateway.call(name, {"이름": 1})) == '{"이름":1}'
    [seen] = service.seen
    assert (seen.method, seen.path, seen.headers["Content-Type"]) == ("POST", path, "application/json")


def test_absolute_endpoint_on_a_trusted_origin_is_called(gateway, elsewhere):
    gateway.call("trusted")
    assert [seen.path for seen in elsewhere.seen] == ["/y"]


def test_endpoint_that_leaves_the_deployments_addresses_refuses_the_bundle(lab):
    other = lab.service()
    escapes = ["../x", "/%2e%2e/x", "/%252e%252e/x", "/..;/x", "..\\x", other.url.removeprefix("http:")]
    tools = [tool(f"t{index}", endpoint=endpoint) for index, endpoint in enumerate([*escapes, other.url])]
    gateway = lab.gateway(lab.service(manifest(*tools)).bundle(), ready=False)
    assert gateway.request("tools/call", {"name": "t0"}).status_code == 503
    *relative, absolute = gateway.events("manifest_refused")[0]["findings"]
    assert [finding["rule"] for finding in relative] == ["endpoint-leaves-base"] * len(escapes)
    assert "baseEndpoint" in absolute["message"]
    assert "trustedOrigins" in absolute["message"]
    assert not other.seen


def test_aliases_unlisted_and_disabled_tools_are_not_listed(gateway):
    assert {"renamed", "old", "unlisted", "disabled"} & set(gateway.names()) == {"renamed"}


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("name", ["nothing", "disabled", "disabled-alias", "ECHO"])
def test_unknown_or_disabled_tool_is_invalid_params(gateway, service, name, version):
    assert gateway.request("tools/call", {"name": name}, version=version).json()["error"]["code"] == -32602
    assert all(seen.method == "GET" for seen in service.seen)  # an unknown name has the manifests fetched


@pytest.mark.parametrize("params", [{}, {"arguments": None}])
def test_absent_or_null_arguments_are_an_empty_object(gateway, service, params):
    assert text_of(gateway.result("tools/call", {"name": "echo", **params})) == "{}"
    assert "account" in text_of(gateway.result("tools/call", {"name": "pay", **params}))
    assert len(service.seen) == 1


@pytest.mark.parametrize("version", ERAS)
def test_bad_arguments_name_each_field_and_nothing_is_sent(gateway, service, version):
    result = gateway.call("pay", {"amount": "1", "extra": 1}, version=version)
    assert result["isError"]
    assert all(field in text_of(result) for field in ("account", "amount", "extra"))
    assert not service.seen


def test_format_is_not_asserted(gateway):
    assert not gateway.call("pay", {"account": "abc", "mail": "no address"})["isError"]


def test_numbers_keep_their_digits(gateway, service):
    arguments = '{"a":12345678901234567.10,"b":[1E+3,1e400,-0.0,1.0],"c":123456789012345678901234567890}'
    call_with(gateway, "echo", arguments)
    assert service.seen[0].body == arguments.encode()


@pytest.mark.parametrize(
    ("member", "valid"),
    [
        ('"amount":0.10', True),
        ('"amount":0.07', True),
        ('"amount":0.0700000000000000001', False),
        ('"amount":-12345678901234567.01', True),
        ('"amount":-12345678901234567.001', False),
        ('"count":9007199254740992', True),
        ('"count":9007199254740993', False),
        ('"count":1.00000000000000000001', False),
    ],
)
def test_validation_sees_every_digit(gateway, service, member, valid):
    assert call_with(gateway, "pay", f'{{"account":"abc",{member}}}')["isError"] is not valid
    assert len(service.seen) == valid


def test_validation_sees_every_digit_next_to_a_whole_bound(gateway):
    assert call_with(gateway, "capped", '{"rate":100.00000000000000000001}')["isError"]


@pytest.mark.parametrize(
    "template",
    ['{"account":%s,"account":%s}', '{"account":%s,"\\u0061ccount":%s}', '{"account":%s},"arguments":{"account":%s}'],
)
def test_duplicate_key_never_carries_an_unchecked_value(gateway, service, template):
    assert call_with(gateway, "pay", template % ('"abc"', "666"))["isError"]
    assert not call_with(gateway, "pay", template % ("666", '"abc"'))["isError"]
    assert [seen.body for seen in service.seen] == [b'{"account":"abc"}']


def test_only_the_named_headers_are_forwarded_and_the_bundles_own_win(gateway, service):
    passed = {
        "guid": "g-1",
        "mcp-session-id": "s-1",
        "x-request-id": "r-1",
        "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        "tracestate": "a=b",
        "x-employee-id": "e-1",
    }
    withheld = dict.fromkeys(["Cookie", "X-Forwarded-For", "X-Other", "User-Agent", "X-API-KEY"], "caller")
    gateway.call("echo", headers=passed | withheld)
    received = [(name.lower(), value) for name, value in service.seen[0].headers.items()]
    own = {"host", "accept", "accept-encoding", "user-agent", "content-type", "content-length"}
    assert sorted(pair for pair in received if pair[0] not in own) == sorted([*passed.items(), ("x-api-key", API_KEY)])
    assert "caller" not in dict(received).values()


def test_header_settings_of_one_bundle_do_not_apply_to_another(gateway, service):
    gateway.call("i", headers={"X-Employee-Id": "e-1"})
    assert not {"x-employee-id", "x-api-key"} & {name.lower() for name in service.seen[0].headers}


def test_forwarded_header_beyond_ascii_is_percent_encoded(gateway, service):
    gateway.call("echo", headers={"X-Employee-Id": "홍길동".encode()})
    assert service.seen[0].headers["X-Employee-Id"] == "%ED%99%8D%EA%B8%B8%EB%8F%99"


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ({"traceparent": PARENT, "baggage": "a=1"}, [PARENT, None, "a=1"]),
        ({"traceparent": PARENT, "tracestate": "m=1"}, [PARENT, "m=1", "h=2"]),
        ({"traceparent": "nonsense", "tracestate": "m=1", "baggage": "a\r\nX: 1"}, ["header", "h=1", "h=2"]),
        ({"traceparent": 1, "baggage": None}, ["header", "h=1", "h=2"]),
    ],
)
def test_trace_in_meta_is_continued_without_tracing(gateway, service, meta, expected):
    headers = {"traceparent": "header", "tracestate": "h=1", "baggage": "h=2"}
    gateway.result("tools/call", {"name": "echo", "_meta": meta}, headers=headers)
    assert [service.seen[0].headers[name] for name in headers] == expected


def test_header_that_cannot_be_forwarded_is_refused_by_name(gateway, service):
    reply = gateway.request("tools/call", {"name": "echo"}, headers={"guid": b"\xb0\xe8"})
    assert reply.status_code == 400
    assert "guid" in reply.json()["error"]["message"]
    assert not service.seen


def test_request_id_is_made_up_for_each_call_and_logged(gateway, service):
    gateway.call("echo")
    gateway.call("echo")
    first, second = (seen.headers["X-Request-Id"] for seen in service.seen)
    assert first != second
    assert [line["requestId"] for line in gateway.events("tool_call")[-2:]] == [first, second]


def test_cookie_from_one_call_does_not_reach_the_next(gateway, service):
    service.routes["/tools/own"] = Answer("ok", headers={"Set-Cookie": "JSESSIONID=user-1; Path=/"})
    assert "set-cookie" not in gateway.request("tools/call", {"name": "q"}).headers
    gateway.call("q")
    assert [seen.headers["Cookie"] for seen in service.seen] == [None, None]


def test_log_holds_no_secrets_arguments_or_replies(gateway, service):
    before = len(gateway.events("tool_call"))
    for answer in (Answer("private"), Answer("private", 400), Answer("private", 500), lambda _: None):
        service.routes["/tools/pay"] = answer
        gateway.call("pay", {"account": "private"}, headers={"X-Employee-Id": "private"})
    gateway.call("pay", {"private": "private"})
    outcomes = [line["outcome"] for line in gateway.events("tool_call")[before:]]
    assert outcomes == ["ok", "tool_error", "service_error", "unreachable", "invalid_arguments"]
    assert not [word for word in ("private", TOKEN, API_KEY) if word in gateway.output]
