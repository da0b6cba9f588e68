import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bundlegate.gateway.telemetry.audit import UnauthorizedLines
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
REASONS = {
    "tool_error": "answered HTTP 409",
    "service_error": "answered HTTP 500",
    "unavailable": "answered HTTP 503",
    "bad_reply": "The reply ",
    "unreachable": "dropped",
    "circuit_open": "breaker is open",
    "timeout": "timeout: 50 ms",
    "invalid_arguments": "* ",
    "forbidden": "scopes: admin",
    "bad_request": "Mcp-Param-Key",
    "rate_limited": "1 calls in 3600 s",
}
ORDER = {
    "type": "object",
    "required": ["고객"],
    "properties": {
        "items": {"type": "array", "items": {"properties": {"sku": {"enum": ["a"]}}}},
        "labels": {"type": "object", "additionalProperties": {"type": "integer"}},
    },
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
            tool("order", inputSchema=ORDER),
            tool("echoing", outputSchema={"type": "object", "additionalProperties": False}),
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
    statuses = {"tool_error": 409, "service_error": 500, "unavailable": 503, "bad_reply": 200}
    assert line.get("upstreamStatus") == statuses.get(outcome)
    assert REASONS[outcome] in line["reason"] if outcome != "ok" else "reason" not in line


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


def test_bad_fields_are_named_only_as_the_tool_declares_them(gateway):
    arguments = {"items": [{"sku": "SECRET-value"}], "labels": {"SECRET-key": "SECRET-value"}}
    gateway.call("order", arguments, headers=CALLER)
    line = gateway.events("tool_call")[-1]
    assert sorted(line["fields"]) == ["items[].sku", "labels.*", "고객"]
    assert "고객 is missing" in line["reason"]
    assert "items[].sku is not an allowed value" in line["reason"]
    assert "SECRET" not in gateway.output


def test_reply_that_echoes_the_callers_keys_does_not_bring_them_into_the_log(gateway):
    line = audited(gateway, "echoing")
    assert (line["outcome"], line["upstreamStatus"]) == ("bad_reply", 200)
    assert "outputSchema" in line["reason"]


def test_flood_of_401s_leaves_few_lines_that_count_them_all(lab, service):
    gateway = lab.gateway(service.bundle(), auth={"tokens": [{"subject": "a", "token": "t"}]}, shutdownDelayMillis=0)
    for number in range(40):
        wrong = {"Authorization": f"Bearer SECRET-{number}", "X-Request-Id": "SECRET-id"}
        assert gateway.request("tools/list", headers=wrong).status_code == 401
    assert gateway.terminate() == 0
    lines = gateway.events("unauthorized")
    for line in lines:
        validator("audit.schema.json#/$defs/UnauthorizedLine").validate(line)
    assert (lines[0]["count"], sum(line["count"] for line in lines)) == (1, 40)
    assert len(lines) < 5
    assert "it is not known" in lines[0]["reason"]
    assert "SECRET" not in gateway.output


def test_401s_of_a_pause_are_told_when_it_ends(capfd):
    async def refuse():
        lines = UnauthorizedLines(0.01)
        for reason in "aaab":
            lines.note("/mcp", reason)
        await asyncio.sleep(0.1)

    asyncio.run(refuse())
    told = [(line["reason"], line["count"]) for line in map(json.loads, capfd.readouterr().err.splitlines())]
    assert told == [("a", 1), ("b", 1), ("a", 2)]
