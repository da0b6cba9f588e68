import pytest

from tests.support.gateway import STATELESS
from tests.support.manifests import manifest, tool

TOKEN = "hush-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
APP = "https://app.example.com"


@pytest.fixture(scope="module")
def guarded(module_lab):
    return module_lab.gateway(
        module_lab.service(manifest(tool())).bundle(),
        auth={"tokens": [{"subject": "agent", "token": "${AGENT_TOKEN}"}]},
        allowedHosts=["MCP.example.com", "pinned.example.com:8443"],
        allowedOrigins=[APP],
        env={"AGENT_TOKEN": TOKEN},
    )


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:1", "[::1]:80", "mcp.example.com:443", "pinned.example.com:8443"]
)
def test_loopback_and_listed_hosts_are_served(guarded, host):
    assert guarded.result("ping", headers=BEARER | {"Host": host}) == {}


@pytest.mark.parametrize(
    "host", ["example.com", "localhost.example.com", "pinned.example.com:1", "a@localhost", "localhost:x", "["]
)
def test_other_hosts_are_refused(gateway, guarded, host):
    for server in (gateway, guarded):
        reply = server.request("ping", headers=BEARER | {"Host": host})
        assert reply.status_code == 403
        assert "allowedHosts" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    "origin", ["https://example.com", "null", "", "http://app.example.com", f"{APP}:1", "http://[", b"\xff"]
)
@pytest.mark.parametrize("method", ["POST", "GET", "OPTIONS"])
def test_other_origins_are_refused(guarded, method, origin):
    reply = guarded.http.request(method, guarded.url, headers=BEARER | {"Origin": origin})
    assert reply.status_code == 403
    assert "allowedOrigins" in reply.json()["error"]["message"]
    assert "access-control-allow-origin" not in reply.headers


def test_loopback_origin_is_served_without_cors(gateway):
    reply = gateway.request("ping", headers={"Origin": "http://localhost:6274"})
    assert reply.status_code == 200
    assert "access-control-allow-origin" not in reply.headers


def test_listed_origin_can_read_results_and_refusals(guarded):
    for credentials, status in ((BEARER, 200), ({}, 401)):
        reply = guarded.request("ping", headers=credentials | {"Origin": APP})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, APP)


@pytest.mark.parametrize("asked", ["authorization,mcp-param-region", ""])
def test_preflight_needs_no_token(guarded, asked):
    reply = guarded.http.options(guarded.url, headers={"Origin": APP, "Access-Control-Request-Headers": asked})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, APP)
    assert reply.headers["access-control-allow-headers"] == asked


@pytest.mark.parametrize("sent", [None, "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN, b"Bearer \xff"])
@pytest.mark.parametrize("method", ["POST", "GET"])
def test_request_without_a_valid_token_gets_401(guarded, method, sent):
    reply = guarded.http.request(method, guarded.url, headers={"Authorization": sent} if sent else {})
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, -31000)
    assert reply.headers["www-authenticate"].startswith("Bearer")
    assert TOKEN not in reply.text + guarded.output


def test_log_names_the_caller_and_never_the_token(guarded):
    guarded.call("echo", headers={"Authorization": f"bearer {TOKEN}"})
    assert guarded.events("tool_call")[-1]["caller"] == "agent"
    assert TOKEN not in guarded.output


def test_list_behind_a_token_is_private_to_caches(guarded):
    assert guarded.result("tools/list", version=STATELESS, headers=BEARER)["cacheScope"] == "private"


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_token_and_no_known_host(guarded, path):
    reply = guarded.http.get(guarded.origin + path, headers={"Host": "compose_service:8080"})
    assert (reply.status_code, reply.text) == (200, "ok\n")
