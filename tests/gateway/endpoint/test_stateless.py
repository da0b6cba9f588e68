"""The rules of 2026-07-28."""

import pytest

from tests.support.gateway import LEGACY, STATELESS, rpc

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


def outcome(reply):
    return reply.status_code, reply.json().get("error", {}).get("code")


@pytest.mark.parametrize("method", ["server/discover", "tools/list"])
def test_cacheable_results_carry_their_hints(gateway, method):
    result = gateway.result(method, version=STATELESS)
    assert (result["resultType"], result["ttlMs"], result["cacheScope"]) == ("complete", 30000, "public")
    assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "bundlegate"


def test_call_result_is_complete(gateway):
    assert gateway.call("echo", version=STATELESS)["resultType"] == "complete"


def test_unknown_version_is_told_the_versions_that_discover_lists(gateway):
    body, headers = rpc("tools/list", version=STATELESS)
    body["params"]["_meta"][VERSION_KEY] = headers["MCP-Protocol-Version"] = "2099-01-01"
    reply = gateway.http.post(gateway.url, json=body, headers=headers)
    supported = gateway.result("server/discover", version=STATELESS)["supportedVersions"]
    assert outcome(reply) == (400, -32022)
    assert reply.json()["error"]["data"] == {"supported": supported, "requested": "2099-01-01"}


@pytest.mark.parametrize("method", ["initialize", "ping", "resources/list"])
def test_method_that_is_not_served_gets_404(gateway, method):
    assert outcome(gateway.request(method, version=STATELESS)) == (404, -32601)


@pytest.mark.parametrize("key", [VERSION_KEY, "io.modelcontextprotocol/clientCapabilities"])
def test_missing_meta_field_is_named(gateway, key):
    body, headers = rpc("tools/list", version=STATELESS)
    del body["params"]["_meta"][key]
    reply = gateway.http.post(gateway.url, json=body, headers=headers)
    assert outcome(reply) == (400, -32602)
    assert key in reply.text


@pytest.mark.parametrize("name", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
@pytest.mark.parametrize("fault", ["missing", "different", "repeated"])
def test_standard_header_must_mirror_the_body(gateway, name, fault):
    body, headers = rpc("tools/call", {"name": "echo"}, version=STATELESS)
    right = headers.pop(name)
    values = {"missing": [], "different": [LEGACY], "repeated": [LEGACY, right]}[fault]
    reply = gateway.http.post(gateway.url, json=body, headers=[*headers.items(), *((name, v) for v in values)])
    assert outcome(reply) == (400, -32020)
    assert name in reply.text


@pytest.mark.parametrize(
    ("arguments", "headers", "accepted"),
    [
        ({}, {"Mcp-Name": "=?base64?bWlycm9yZWQ=?="}, True),
        ({}, {"Mcp-Param-Other": "x"}, True),
        ({"region": "eu", "dry": False}, {"mcp-param-region": "eu", "Mcp-Param-Dry": "false"}, True),
        ({"region": ""}, {"Mcp-Param-Region": ""}, True),
        ({"region": "서울"}, {"Mcp-Param-Region": "=?base64?7ISc7Jq4?="}, True),
        ({"count": 42}, {"Mcp-Param-Count": "42.0"}, True),
        ({"count": 42.0}, {"Mcp-Param-Count": "42"}, True),
        ({"region": "서울"}, {"Mcp-Param-Region": "서울".encode()}, False),
        ({"region": "eu"}, {"Mcp-Param-Region": "=?base64?ZXU?="}, False),
        ({"region": "eu"}, {"Mcp-Param-Region": "EU"}, False),
        ({"region": "eu"}, {}, False),
        ({}, {"Mcp-Param-Region": "eu"}, False),
        ({"dry": True}, {"Mcp-Param-Dry": "1"}, False),
    ],
)
def test_param_headers_must_mirror_the_arguments(gateway, arguments, headers, accepted):
    params = {"name": "mirrored", "arguments": arguments}
    reply = gateway.request("tools/call", params, version=STATELESS, headers=headers)
    assert outcome(reply) == ((200, None) if accepted else (400, -32020))


def test_older_versions_need_no_param_headers(gateway):
    assert not gateway.call("mirrored", {"region": "eu"}, version=LEGACY)["isError"]


def test_subscription_is_refused_to_a_client_that_accepts_no_stream(gateway):
    body, headers = rpc("subscriptions/listen", {"notifications": {}}, version=STATELESS, request_id=5)
    with gateway.http.stream("POST", gateway.url, json=body, headers=headers | {"Accept": "application/json"}) as reply:
        assert reply.status_code == 406
        reply.read()
    assert reply.json()["id"] == 5
