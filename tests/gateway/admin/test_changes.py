"""Everything that changes what is served leaves a trace on the page Changes, with its times and its cause."""

import json
import re

import pytest

from tests.gateway.admin.test_attention import publish
from tests.gateway.registry.test_pins import run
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


@pytest.mark.parametrize("kind", ["manifest", "openapi"])
def test_pinning_a_pulled_copy_is_a_rollback(lab, tmp_path, kind):
    service = lab.service(manifest(tool("a", description="주문을 조회합니다."), tool("b")))
    paths = {f"/{name}": {"get": {"operationId": name, "summary": "조회", "responses": {}}} for name in "ab"}
    service.routes["/doc"] = document = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}
    bundle = service.bundle() if kind == "manifest" else {"id": "test", "openapiUrl": f"{service.url}/doc"}
    operator = Reloading(lab, bundle)
    (pin := tmp_path / "pin.json").write_text(run("pull", "--config", operator.file, "test").stdout, encoding="utf-8")
    service.routes["/doc"] = document | {"paths": {"/b": paths["/b"]}}
    publish(operator, service, tool("b"))
    assert ("test", "breaking-changes") in operator.attention()
    operator.reload(bundle | {"pinnedFile": str(pin)})
    assert re.search(r"1 change: \w*a ", eventually(lambda: operator.page("/changes").partition("Rolled back at")[2]))
    assert ("test", "breaking-changes") not in operator.attention()


def test_operation_that_returns_under_another_path_is_no_rollback(lab):
    service = lab.service()

    def publish_under(*paths):
        operations = {path: {"get": {"operationId": path[1], "summary": "Reads.", "responses": {}}} for path in paths}
        service.routes["/doc"] = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": operations}

    publish_under("/a", "/b")
    operator = Reloading(lab, {"id": "test", "openapiUrl": f"{service.url}/doc"})
    for count, paths in enumerate([["/b"], ["/a2", "/b"]], 1):
        publish_under(*paths)
        operator.refresh()
        eventually(lambda count=count: len(operator.gateway.events("manifest_changed")) == count)
    assert "Rolled back" not in operator.page("/changes")


def test_name_that_another_bundle_takes_over_is_critical_and_can_be_won_back(lab, service, tmp_path):
    (pin := tmp_path / "pin.json").write_text(json.dumps(service.manifest))
    shop = lab.service(manifest(tool("a"), tool("c"), bundle_id="shop")).bundle("shop")
    operator = Reloading(lab, service.bundle())
    operator.reload(service.bundle(), shop)
    operator.refresh()
    publish(operator, service, tool("b"), revision="2")
    alarm = operator.attention()["test", "breaking-changes"]
    assert (alarm["severity"], "Calls of a now go to the bundle shop" in alarm["message"]) == ("critical", True)
    pinned = service.bundle(pinnedFile=str(pin))
    assert re.search(r'(?s)\(test\) cannot .* exclude:.* belongs to the bundle "shop"', operator.refusal(pinned, shop))
    operator.reload(pinned, shop | {"exclude": ["a"]})
    operator.gateway.call("a")
    assert len(service.calls) == 1


@pytest.mark.parametrize(
    ("before", "namesake", "severity"),
    [
        ([tool("b", meta={"aliases": ["a"]})], tool("a"), "critical"),
        ([tool("a"), tool("b")], tool("a", meta={"enabled": False}), "warning"),
    ],
)
def test_dropped_name_or_alias_is_critical_only_if_its_calls_go_elsewhere(lab, before, namesake, severity):
    service, shop = lab.service(manifest(*before)), lab.service(manifest(namesake, tool("c"), bundle_id="shop"))
    operator = Reloading(lab, service.bundle())
    operator.reload(service.bundle(), shop.bundle("shop"))
    operator.refresh()
    publish(operator, service, tool("b"))
    assert operator.attention()["test", "breaking-changes"]["severity"] == severity


def test_optional_bundle_keeps_its_name_in_a_reload_that_gives_it_another(lab, service):
    shop = lab.service(manifest(tool("a"), tool("z"), bundle_id="shop"))
    first, second = service.bundle(optional=True), shop.bundle("shop", optional=True)
    operator = Reloading(lab, first | {"exclude": ["a"]}, second | {"exclude": ["z"]})
    operator.refresh()
    operator.reload(first, second)
    operator.gateway.call("a")
    assert (len(service.calls), len(shop.calls)) == (0, 1)


def test_update_of_a_manifest_with_a_bom_is_compared(lab, service):
    operator = Reloading(lab, service.bundle())
    service.manifest = Answer(body=json.dumps(manifest(tool("b"))).encode("utf-8-sig"))
    operator.refresh()
    assert "Affected: a." in eventually(lambda: operator.attention().get(("test", "breaking-changes")))["message"]


def test_breaking_edit_of_the_configuration_is_not_blamed_on_the_source(lab, service):
    operator = Reloading(lab, service.bundle())
    operator.reload(service.bundle(exclude=["a"]))
    alarm = eventually(lambda: operator.attention().get(("test", "breaking-changes")))
    assert alarm["message"].endswith("The cause is an edit of the configuration or its files.")


def test_empty_list_that_a_setting_refuses_is_called_empty(lab, service):
    operator = Reloading(lab, service.bundle(exclude=["a"]))
    service.manifest = manifest()
    operator.refresh()
    assert "because the new list has no tools" in operator.attention()["test", "update-refused"]["message"]


def test_call_of_a_removed_tool_leads_to_the_reason(lab, service):
    operator = Reloading(lab, service.bundle())
    publish(operator, service, tool("a"), revision="2")
    operator.gateway.request("tools/call", {"name": "b"})
    assert re.search("Removed tool called test ?Changes .* Restore the tool in its source", operator.page())
    assert "The gateway knows this name." in operator.page("/failures")
    assert "an update has removed or renamed it" in operator.page("/tools", name="b")
