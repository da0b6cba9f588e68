"""Everything that changes what is served leaves a trace on the page Changes, with its times and its cause."""

import json
import re

import pytest

from tests.gateway.admin.test_attention import publish
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.service import Answer
from tests.support.waiting import eventually

TIME = r"\d\d:\d\d:\d\d"


@pytest.fixture
def service(lab):
    return lab.service(manifest(tool("a"), tool("b"), revision="1"))


@pytest.mark.parametrize(
    "ending", ["went back to what is pinned", "pinned file was replaced", "pinnedFile was removed"]
)
def test_drift_stays_after_it_has_ended(lab, service, tmp_path, ending):
    (pin := tmp_path / "pin.json").write_text(json.dumps(pinned := service.manifest))
    operator = Reloading(lab, service.bundle(pinnedFile=str(pin)))
    service.manifest = manifest(tool("a"), revision="2")
    for _ in range(2):
        operator.refresh()
    assert re.search(rf"still served\. {TIME} to now", operator.page("/changes"))
    assert operator.attention()["test", "pin-drifted"]["since"]
    command = "bundlegate pull --config FILE test > new.json"
    assert command in operator.page("/bundles", id="test")
    assert command in operator.page("/tools", name="b")
    if "back" in ending:
        service.manifest = pinned
    elif "replaced" in ending:
        (pin := tmp_path / "new.json").write_text(json.dumps(service.manifest))
        operator.reload(service.bundle(pinnedFile=str(pin)))
    else:
        operator.reload(service.bundle())
    operator.refresh()
    for page in (operator.page("/changes"), operator.page("/bundles", id="test")):
        assert re.search(rf"{ending}[^.]*\. {TIME} to {TIME} .*? b tool-removed", page)
        assert page.count("1 change revision 2") == 1
        assert command not in page


def test_removed_bundle_keeps_its_counts_and_its_outages(lab, service):
    other = lab.service(manifest(tool("c"), bundle_id="other")).bundle("other")
    operator = Reloading(lab, service.bundle(), other)
    service.routes["/tools/b"], service.manifest = Answer(status=500), Answer(status=502)
    for name in "aab":
        operator.gateway.call(name)
    before = operator.refresh()
    operator.reload(other)
    after, page = operator.status(), operator.page("/changes")
    assert (after["lastHour"], after["recentFailures"]) == (before["lastHour"], before["recentFailures"])
    assert re.search(rf"{TIME} Removed the bundle test, which had 2 tools, 3 calls and 1 error\.", page)
    assert re.search(r"test, since removed .* HTTP 502", page)
    assert "to now" not in page
    assert re.search(rf"edited at {TIME}\. Removed the bundle test, which had 2", operator.page("/bundles", id="test"))
    assert "Removed" not in operator.page("/bundles", id="never")
    assert "Succeeded2" in operator.page("/failures")


def test_edit_of_the_configuration_names_its_settings_but_no_value(lab, service):
    operator = Reloading(lab, service.bundle())
    operator.reload(service.bundle(exclude=["b"], headers={"X-Key": "SECRET-value"}), defaultTimeoutMillis=1234)
    eventually(lambda: operator.gateway.events("manifest_changed"))
    operator.refusal(port="none")
    page = operator.page("/changes")
    assert "test Caused by an edit of the configuration or its files. 1 breaking" in page
    assert re.search(rf"Refused {TIME} .*port.* Applied {TIME} Changed defaultTimeoutMillis\.", page)
    assert re.search("Changed (headers, exclude|exclude, headers) of the bundle test", page)
    assert not re.search("→|SECRET", page)


def test_refused_edit_says_when_it_is_undone(lab, service):
    operator = Reloading(lab, service.bundle())
    operator.refusal(port="none")
    assert "Correct the file." in operator.page()
    assert "has ended" not in operator.page("/changes")
    operator.reload(service.bundle())
    assert "Correct the file." not in operator.page()
    assert re.search(rf"Applied {TIME} The refusal has ended", operator.page("/changes"))


def test_refused_edit_that_takes_tools_away_says_so_and_since_when(lab, service, tmp_path):
    operator = Reloading(lab, service.bundle())
    operator.refusal(service.bundle(exclude=["*"], pinnedFile=str(tmp_path / "missing.json")))
    assert "was taken away all the same" in operator.page("/changes")
    [refusal] = [each for each in operator.status()["attention"] if each["kind"] == "config-refused"]
    assert refusal["since"]


def test_bundle_shows_the_findings_of_a_refusal_once(lab, service):
    operator, good = Reloading(lab, service.bundle()), service.manifest
    for service.manifest in (manifest(*(tool(f"bad {n}") for n in range(5))), good):
        operator.refresh()
        page = operator.page("/bundles", id="test")
        assert page.count("invalid-name bad 4") == 1
        assert ("Correct each problem" in page) == (service.manifest is not good)


def test_refusal_keeps_each_finding_with_its_tool(lab, service):
    operator, good = Reloading(lab, service.bundle()), service.manifest
    for service.manifest in (manifest(*(tool(f"bad {n}") for n in range(5))), good):
        [incident] = operator.refresh()["bundles"][0]["incidents"]
    assert incident["findingCount"] == 5
    assert re.findall(r"invalid-name (bad \d)", operator.page("/changes")) == [f"bad {n}" for n in range(5)]


@pytest.mark.parametrize("revision", ["1", "3"])
def test_rollback_ends_the_alarm_until_the_update_comes_again(lab, service, revision):
    operator = Reloading(lab, service.bundle())
    for _ in range(2):
        publish(operator, service, tool("a"), tool("c", description="Another."), revision="2")
        assert list(operator.attention()) == [("test", "breaking-changes")]
        publish(operator, service, tool("a"), tool("b"), revision=revision)
        page = operator.page("/changes")
        assert (operator.attention(), "can break callers" in page) == ({}, False)
        assert re.search(rf"Rollback to the list from before {TIME} .* Rolled back at {TIME}", page)


def test_call_of_a_removed_tool_leads_to_the_reason(lab, service):
    operator = Reloading(lab, service.bundle())
    publish(operator, service, tool("a"), revision="2")
    operator.gateway.request("tools/call", {"name": "b"})
    assert re.search("Removed tool called test ?Changes .* Restore the tool in its source", operator.page())
    assert "The gateway knows this name." in operator.page("/failures")
    assert "an update has removed or renamed it" in operator.page("/tools", name="b")
