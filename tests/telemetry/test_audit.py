import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.contract import validator
from tests.support.gateway import STATELESS, rpc
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

CALLER = {"Authorization": "Bearer SECRET-token", "X-Employee-Id": "SECRET-employee"}
ARGUMENTS = {"SECRET-key": "SECRET-value"}
ANSWERS = {
    "ok": Answer("SECRET-result"),
    "tool_error": Answer("SECRET-result", 409),
    "service_error": Answer("SECRET-result", 500),
    "unavailable": Answer("SECRET-result", 503),
    "bad_reply": Answer(b"SECRET-\xff"),
    "unreachable": lambda _: None,
    "circuit_open": Answer(status=503),
}


@pytest.fixture(scope="module")
def service(module_lab):
    mirrored = {"type": "object", "properties": {"SECRET-key": {"type": "string", "x-mcp-header": "Key"}}}
    service = module_lab.service(
        manifest(
            *map(tool, (*ANSWERS, "forbidden", "rate_limited", "overloaded")),
            tool("timeout", meta={"timeoutMillis": 50}),
            tool("invalid_arguments", inputSchema={"type": "object", "additionalProperties": False}),
            tool("bad_request", inputSchema=mirrored),
            tool("real.name", meta={"aliases": ["old.name"]}),
        )
    )
    service.routes = {f"/tools/{name}": answer for name, answer in ANSWERS.items()}
    service.routes["/tools/timeout"] = lambda seen: seen.connection.recv(1) or None
    return service


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(
        service.bundle(headers={"X-Api-Key": "SECRET-api"}, forwardHeaders=["X-Employee-Id"], maxConcurrentCalls=1),
        auth={"tokens": [{"subject": "agent", "token": "SECRET-token"}]},
        access=[{"tools": ["forbidden"], "scopes": ["admin"]}, {"tools": ["*"], "scopes": []}],
        rateLimits=[{"tools": ["rate_limited"], "calls": 1, "perSeconds": 3600}],
        circuitBreaker={"failures": 1, "openMillis": 3_600_000},
        views=[{"path": "/view", "portableNames": True}],
    )


def audited(gateway, name, headers=None, **options):
    """The one line that the call leaves."""
    before = len(gateway.events("tool_call"))
    params = {"name": name, "arguments": ARGUMENTS}
    gateway.request("tools/call", params, version=STATELESS, headers=CALLER | (headers or {}), **options)
    [line] = gateway.events("tool_call")[before:]
    validator("audit.schema.json").validate(line)
    assert "SECRET" not in gateway.output
    return line


@pytest.mark.parametrize(
    "outcome", [*ANSWERS, "timeout", "invalid_arguments", "forbidden", "bad_request", "rate_limited"]
)
def test_each_outcome_leaves_one_line_and_no_secret(gateway, outcome):
    if outcome in ("circuit_open", "rate_limited"):
        audited(gateway, outcome)
    line = audited(gateway, outcome, {"X-Request-Id": f"id-{outcome}"})
    expected = {"caller": "agent", "bundle": "test", "tool": outcome, "version": "1.0.0", "outcome": outcome}
    assert line.items() >= {**expected, "requestId": f"id-{outcome}"}.items()


def test_call_over_the_cap_leaves_one_line(gateway, service):
    release = threading.Event()
    service.routes["/tools/overloaded"] = lambda _: {"released": release.wait(20)}
    with ThreadPoolExecutor() as pool:
        pool.submit(gateway.call, "overloaded", headers=CALLER)
        eventually(lambda: any(seen.path == "/tools/overloaded" for seen in service.calls))
        assert audited(gateway, "overloaded")["outcome"] == "overloaded"
        release.set()


def test_name_of_an_unknown_tool_is_not_logged(gateway):
    line = audited(gateway, "SECRET-name")
    assert (line["outcome"], line["tool"]) == ("unknown_tool", None)


def test_alias_in_a_view_is_logged_under_the_tools_own_name(gateway, service):
    line = audited(gateway, "old_name", url=f"{gateway.origin}/view")
    assert (line["tool"], line["path"]) == ("real.name", "/view")
    assert line["requestId"] == service.calls[-1].headers["X-Request-Id"]


def test_request_id_that_is_not_text_is_refused_and_still_audited(gateway):
    assert audited(gateway, "ok", {"X-Request-Id": b"\xff"})["outcome"] == "bad_request"


def test_batch_leaves_a_line_for_each_call_and_none_for_the_rest(gateway):
    before = len(gateway.events("tool_call"))
    calls = [rpc("tools/call", {"name": name}, request_id=name)[0] for name in ("ok", "forbidden", "absent")]
    gateway.http.post(gateway.url, json=[*calls, rpc("tools/list")[0]], headers=CALLER)
    outcomes = sorted(line["outcome"] for line in gateway.events("tool_call")[before:])
    assert outcomes == ["forbidden", "ok", "unknown_tool"]
