import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.gateway.admin.operating import Operator
from tests.gateway.admin.test_staged_rules import SERVER
from tests.support.gateway import STATELESS
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.service import Answer
from tests.support.waiting import eventually

AUTH = {"tokens": [{"subject": "agent", "token": "SECRET-token"}]}
AGENT = {"Authorization": "Bearer SECRET-token"}
NARROW = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 10}}}
WIDE = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 77}}}


@pytest.fixture
def service(lab):
    return lab.service(manifest(tool("a", inputSchema=WIDE), tool("b"), revision="1"))


@pytest.fixture
def operator(lab, service):
    return Operator(lab, service.bundle(), env={"TZ": "UTC"})


def publish(operator, service, *tools, **fields):
    """And waits for the comparison."""
    before = len(operator.gateway.events("manifest_changed"))
    service.manifest = manifest(*tools, **fields)
    operator.refresh()
    eventually(lambda: len(operator.gateway.events("manifest_changed")) > before)


def health(operator):
    return operator.status()["bundles"][0]["health"]


def test_bundle_whose_calls_get_500_is_not_healthy_until_they_succeed(operator, service):
    assert (operator.attention(), health(operator)) == ({}, "healthy")
    assert "Nothing needs attention" in operator.page()
    service.routes["/tools/a"] = Answer(status=500)
    operator.gateway.call("a")
    assert "HTTP 500" in operator.attention()["test", "calls-failing"]["message"]
    assert health(operator) == "critical"
    assert "Healthy" not in operator.page()
    del service.routes["/tools/a"]
    operator.gateway.call("a")
    assert list(operator.attention()) == [("test", "call-errors")]


def test_one_dead_tool_is_seen_among_many_good_calls(operator, service):
    service.routes["/tools/a"] = Answer(status=500)
    for name in "aaa" + "b" * 70:
        operator.gateway.call(name)
    assert operator.attention()["test", "calls-failing"]["message"].startswith("a: the last 3 calls failed")
    assert "Failing since" in operator.page("/tools", name="a")


def test_breaking_changes_and_an_empty_list_are_not_healthy(operator, service):
    publish(operator, service, tool("a", inputSchema=WIDE), tool("b"), *(tool(f"t{n}") for n in range(233)))
    assert health(operator) == "healthy"
    publish(operator, service, tool("a", inputSchema=WIDE), tool("b"))
    message = operator.attention()["test", "breaking-changes"]["message"]
    assert re.fullmatch(r"233 breaking changes in the last hour\. Affected: [t\d, ]+ and more\.", message)
    publish(operator, service)
    assert (next(iter(operator.attention())), health(operator)) == (("test", "empty"), "critical")


def test_refused_update_never_reads_as_a_dead_service(lab, service):
    operator = Operator(lab, service.bundle(), refreshIntervalMillis=100, manifestTimeoutMillis=1000)
    service.manifest = manifest(tool("not a name"), revision="2")
    eventually(lambda: operator.status()["bundles"][0]["stale"])
    eventually(lambda: list(operator.attention()) == [("test", "update-refused")])
    assert "List not confirmed" not in operator.page()
    service.manifest = Answer(status=503)
    eventually(lambda: list(operator.attention()) == [("test", "source-down")])


def test_calls_of_a_removed_tool_and_401s_are_errors(lab, service):
    operator = Operator(lab, service.bundle(), auth=AUTH)
    publish(operator, service, tool("b"))
    for name in ("a", "SECRET-name"):
        operator.gateway.request("tools/call", {"name": name}, headers=AGENT)
    for _ in range(3):
        operator.gateway.request("tools/list", headers={"Authorization": "Bearer SECRET-wrong"})
    status = operator.status()
    assert status["lastHour"] == {"calls": 5, "errors": 5, "sent": 0, "meanMillis": None}
    assert [(each["outcome"], each["tool"]) for each in status["recentFailures"]][2:] == [
        ("unauthorized", None),
        ("unknown_tool", None),
        ("unknown_tool", "a"),
    ]
    assert {("test", "removed-tool-called"), (None, "unauthorized")} < operator.attention().keys()
    assert "Errors 5" in operator.page()
    assert "tool-removed" in operator.page("/tools", name="a")
    assert "SECRET" not in str(status) + operator.page("/failures")


def test_calls_that_were_not_sent_do_not_make_a_slow_tool_look_fast(operator, service):
    service.routes["/tools/a"] = lambda _: time.sleep(0.6) or {}
    service.routes["/tools/b"] = lambda _: time.sleep(0.05) or {}
    operator.gateway.call("a")
    operator.gateway.call("b")
    for _ in range(30):
        operator.gateway.call("a", {"size": "large"})
    page = operator.page("/tools", sort="latency")
    assert page.index("The tool a.") < page.index("The tool b.")
    assert operator.status()["lastHour"]["meanMillis"] >= 325


def test_failure_has_its_time_caller_request_status_and_fields_but_no_value(lab, service):
    operator = Operator(lab, service.bundle(), auth=AUTH, env={"TZ": "KST-9"})
    service.routes["/tools/b"] = Answer("SECRET-reply", 503)
    operator.gateway.call("a", {"size": "SECRET-value"}, headers=AGENT | {"X-Request-Id": "first"})
    operator.gateway.call("b", headers=AGENT | {"X-Request-Id": "second"})
    second, first = operator.status()["recentFailures"]
    assert first.items() >= {"caller": "agent", "requestId": "first", "fields": ["size"], "tool": "a"}.items()
    assert second.items() >= {"outcome": "unavailable", "upstreamStatus": 503}.items()
    page, at = operator.page("/failures"), datetime.fromisoformat(first["at"])
    for words in (
        "The service answered HTTP 503",
        "Fields size",
        "Caller agent",
        "Request first",
        f"{(at.hour + 9) % 24:02}:{at:%M:%S}",
    ):
        assert words in page
    assert "SECRET" not in page


def test_outage_counts_from_the_first_failed_fetch_and_leaves_a_trace(operator, service):
    good, service.manifest, before = service.manifest, Answer(status=502), datetime.now(UTC)
    operator.refresh()
    between = datetime.now(UTC)
    operator.refresh()
    since = datetime.fromisoformat(operator.attention()["test", "source-down"]["since"])
    assert before <= since <= between
    assert f"{since:%H:%M:%S} (" in operator.page()
    for service.manifest in (manifest(tool("not a name"), revision="2"), good):
        refusal, outage = operator.refresh()["bundles"][0]["incidents"]
    assert (outage["attempts"], outage["fromStart"], refusal["revision"]) == (2, False, "2")
    assert (outage["endedAt"], bool(refusal["endedAt"])) == (refusal["beganAt"], True)
    assert operator.attention() == {}
    for page in (operator.page("/changes"), operator.page("/bundles", id="test")):
        assert "HTTP 502" in page
        assert "invalid-name" in page


def test_service_that_was_down_at_the_start_keeps_its_first_time(lab):
    operator = Operator(lab, lab.service(Answer(status=502)).bundle(), ready=False)
    [first] = operator.refresh()["bundles"][0]["incidents"]
    operator.refresh()
    down = operator.attention()["test", "source-down"]
    assert (down["since"], down["severity"], first["fromStart"]) == (first["beganAt"], "critical", True)
    assert "down when this replica started" in operator.page()


def test_incident_of_a_bundle_that_a_reload_adds_does_not_date_from_the_start(lab, service):
    operator = Reloading(lab, service.bundle())
    down = lab.service(Answer(status=502)).bundle("down", optional=True, namePrefix="down_")
    operator.reload(service.bundle(), down)
    operator.refresh()
    assert [each["fromStart"] for each in operator.bundle("down")["incidents"]] == [False]
    assert "when this replica started" not in operator.attention()["down", "source-down"]["message"]
    assert "or earlier" not in operator.page("/changes")


def test_calls_of_a_removed_tool_need_no_attention_after_the_rollback(operator, service):
    publish(operator, service, tool("b"), revision="2")
    for _ in range(3):
        operator.gateway.request("tools/call", {"name": "a"})
    assert ("test", "removed-tool-called") in operator.attention()
    publish(operator, service, tool("a", inputSchema=WIDE), tool("b"), revision="1")
    assert operator.attention() == {}
    operator.gateway.call("a")
    operator.gateway.call("a", {"size": "large"})
    assert operator.attention() == {}


def test_calls_of_a_tool_that_is_back_do_not_hide_the_faults_before_them(operator, service):
    service.routes["/tools/b"] = Answer(status=500)
    operator.gateway.call("b")
    del service.routes["/tools/b"]
    operator.gateway.call("b")
    publish(operator, service, tool("b"), revision="2")
    for _ in range(25):
        operator.gateway.request("tools/call", {"name": "a"})
    publish(operator, service, tool("a", inputSchema=WIDE), tool("b"), revision="1")
    assert operator.attention()["test", "call-errors"]["message"] == "1 of 2 calls failed in the last 5 minutes."


def test_change_shows_its_witness_which_is_not_logged(operator, service):
    publish(operator, service, tool("a", inputSchema=NARROW), tool("b"), revision="2")
    assert 'A value that shows the break: {"size":' in operator.page("/changes")
    assert "witness" not in operator.gateway.output


def test_removed_tool_stays_in_view_behind_version_notes_and_new_revisions(operator, service):
    names = [f"t{number}" for number in range(60)]
    publish(operator, service, *(tool(name, inputSchema=WIDE) for name in names), tool("zz"), revision="2")
    narrowed = [tool(name, inputSchema=NARROW) for name in names]
    for revision in range(3, 26):
        publish(operator, service, *narrowed, revision=str(revision))
    page = operator.page("/changes")
    assert page.index("zz tool-removed") < page.index("t0 ") < page.index("No tool changed")


def test_lists_without_a_revision_are_told_apart_by_digest(operator, service):
    digests = []
    for name in "cd":
        publish(operator, service, tool(name))
        digests.append(operator.status()["bundles"][0]["serving"]["digest"][:12])
    assert " → ".join(digests) in operator.page("/changes")
    assert "no revision" not in operator.page("/changes")


@pytest.mark.parametrize("tools", [[tool("c")], [tool("not a name")]])
def test_held_back_goes_with_its_revision(lab, service, tools):
    other = lab.service(manifest(tool("c"), bundle_id="other"))
    operator = Operator(lab, service.bundle(), other.bundle("other"))
    other.manifest = manifest(tool("a"), bundle_id="other", revision="2")
    operator.refresh()
    assert list(operator.attention()) == [("other", "held-back")]
    for other.manifest in (manifest(*tools, bundle_id="other"), Answer(status=502)):
        operator.refresh()
        assert "held back" not in (operator.page() + operator.page("/bundles", id="other")).lower()


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_syntax_fault_has_its_line(operator, service, start):
    service.manifest = Answer(start + '{\r\n  "bundleId": "test",\r\n  "설명": [,]\r\n}')
    [finding] = operator.refresh()["bundles"][0]["lastAttempt"]["findings"]
    assert (finding["line"], finding["column"]) == (3, 10)
    assert "line 3, column 10" in operator.page()


def test_mcp_server_whose_uri_is_taken_says_so(lab):
    lists = '"resources/list": {"resources": [{"name": "rules", "uri": "doc://rules"}]}, "tools/list"'
    script = SERVER.replace('"tools/list"', lists).replace('{"tools": {}}', '{"tools": {}, "resources": {}}')
    bundles = [{"id": id_, "namePrefix": id_, "command": [sys.executable, "-c", script]} for id_ in "ab"]
    operator = Operator(lab, *bundles)
    [(loser, kind)] = operator.attention()
    assert kind == "uris-taken"
    page = operator.page("/bundles", id=loser)
    assert "MCP server" in page
    assert "doc://rules" in page.partition("Not served, and why")[2]


def test_refused_requests_are_errors_that_repeat_nothing_of_them(lab, service):
    operator = Operator(lab, service.bundle(), limits={"maxRequestBytes": 2000})
    gateway = operator.gateway
    gateway.request("tools/list", headers={"Host": "SECRET.example.com"})
    gateway.request("tools/list", version="SECRET")
    gateway.request("tools/list", version=STATELESS, headers={"Mcp-Method": "SECRET"})
    gateway.request("tools/call", {"name": "a", "arguments": "SECRET"})
    gateway.request("tools/call", {"name": "a", "arguments": {"a": "SECRET" * 1000}})
    for body in (b'{"SECRET', b'{"SECRET": 1}'):
        gateway.http.post(gateway.url, content=body, headers={"Content-Type": "application/json"})
    status = operator.status()
    assert [each["outcome"] for each in status["recentFailures"]] == ["refused"] * 7
    assert (status["lastHour"]["errors"], list(operator.attention())) == (7, [(None, "requests-refused")])
    page = operator.page("/failures")
    assert ("allowedHosts" in page, "limits.maxRequestBytes" in page) == (True, True)
    assert "secret" not in (str(status) + page).lower()


def test_probe_of_a_client_is_no_error_and_a_refused_call_is_one(operator):
    gateway = operator.gateway
    assert gateway.http.put(gateway.url).status_code == 405
    for version in (None, STATELESS):
        assert "error" in gateway.request("prompts/list", version=version).json()
    assert gateway.request("tools/call", {"name": "a"}, headers={b"X-Request-Id": b"\xff"}).status_code == 400
    assert [each["outcome"] for each in operator.status()["recentFailures"]] == ["bad_request"]


def test_calls_of_a_bundle_that_a_reload_took_away_need_attention(lab, service):
    other = lab.service(manifest(tool("c"), bundle_id="other")).bundle("other")
    operator = Reloading(lab, service.bundle(), other)
    operator.reload(other)
    for _ in range(3):
        operator.gateway.request("tools/call", {"name": "a"})
    assert operator.attention()[None, "unknown-names"]["message"].endswith("The bundle test no longer serves a.")


def test_call_that_fails_after_its_tool_has_gone_leaves_no_failing_tool(operator, service):
    gone = threading.Event()
    service.routes["/tools/a"] = lambda _: gone.wait(30) and Answer(status=500)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(operator.gateway.call, "a")
        eventually(lambda: service.calls)
        publish(operator, service, tool("b"))
        gone.set()
    assert call.result()["isError"]
    assert set(operator.attention()) == {("test", "call-errors"), ("test", "breaking-changes")}
