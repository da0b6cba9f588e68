"""One test for each row of the two tables of manifest v0.2: the fields, and what each kind of fetch leads to."""

import itertools
import json

import pytest

from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

GOOD = manifest(tool("p.a"), tool("p.b"))
SETTINGS = {"refreshIntervalMillis": 100, "maxTimeoutMillis": 1000, "manifestTimeoutMillis": 1000}


class Deployment:
    def __init__(self, lab):
        self.service = lab.service(GOOD)
        self.gateway = lab.gateway(self.service.bundle(namePrefix="p."), **SETTINGS)
        self._revisions = map(str, itertools.count())

    def serve(self, answer):
        """Returns the list once the answer has been judged, which the start of the next fetch shows."""
        self.service.manifest = answer
        before = len(self.service.fetches)
        eventually(lambda: len(self.service.fetches) >= before + 2)
        return self.gateway.result("tools/list")["tools"]

    def adopt(self, document):
        revision = next(self._revisions)
        self.service.manifest = {**document, "revision": revision}
        eventually(lambda: self.gateway.events("manifest_adopted")[-1]["revision"] == revision)
        return self.gateway.result("tools/list")["tools"]

    def refusal(self, document):
        """The pointers of the findings. The list must stay as it was."""
        revision, before = next(self._revisions), self.gateway.names()
        self.service.manifest = {**document, "revision": revision}
        [line] = eventually(lambda: [e for e in self.gateway.events("manifest_refused") if e["revision"] == revision])
        assert self.gateway.names() == before
        return [finding["pointer"] for finding in line["findings"]]


@pytest.fixture(scope="module")
def shared(module_lab):
    return Deployment(module_lab)


@pytest.fixture
def site(shared):
    shared.service.routes.clear()
    shared.adopt(GOOD)
    return shared


def without(key, document):
    return {name: value for name, value in document.items() if name != key}


def names(tools):
    return [entry["name"] for entry in tools]


def hang(seen):
    seen.connection.recv(1)


def test_field_bundle_id_is_required_and_equals_the_configured_id(site):
    assert site.refusal(without("bundleId", manifest(tool("p.c")))) == ["/bundleId"]
    assert site.refusal(manifest(tool("p.c"), bundle_id="Test")) == ["/bundleId"]


def test_field_revision_is_optional_private_and_not_trusted(site):
    assert names(site.serve(manifest(tool("p.c")))) == ["p.c"]
    assert names(site.serve(manifest(tool("p.d"), revision="same"))) == ["p.d"]
    assert names(site.serve(manifest(tool("p.e"), revision="same"))) == ["p.e"]
    assert "same" not in site.gateway.request("tools/list").text


def test_field_tools_is_required_and_may_be_empty(site):
    assert site.refusal(without("tools", GOOD)) == ["/tools"]
    assert site.adopt(manifest()) == []


def test_field_name_is_required_and_follows_the_pattern_and_the_prefix(site):
    bad = [without("name", tool()), *map(tool, ["q.a", "p.계약", "p.a b", "p.a\n", "p." + "a" * 63])]
    assert sorted(site.refusal(manifest(*bad, tool("p.c")))) == [f"/tools/{index}/name" for index in range(len(bad))]
    longest = "p.Az09_/-".ljust(64, "a")
    assert names(site.adopt(manifest(tool(longest)))) == [longest]


def test_field_description_is_required_and_published_as_it_is(site):
    assert site.refusal(manifest(without("description", tool("p.a")))) == ["/tools/0/description"]
    assert site.adopt(manifest(tool("p.a", description=" 계약을\n조회 ")))[0]["description"] == " 계약을\n조회 "


def test_field_input_schema_is_required_published_as_it_is_and_enforced(site):
    assert site.refusal(manifest(without("inputSchema", tool("p.a")))) == ["/tools/0/inputSchema"]
    schema = {"required": ["no"], "properties": {"no": {"type": "string", "default": None}}, "type": "object"}
    assert json.dumps(site.adopt(manifest(tool("p.a", inputSchema=schema)))[0]["inputSchema"]) == json.dumps(schema)
    before = len(site.service.calls)
    assert site.gateway.call("p.a", {"no": 1})["isError"]
    assert len(site.service.calls) == before


def test_field_title_and_annotations_are_published_when_present(site):
    extras = {"title": "계약 조회", "annotations": {"readOnlyHint": True}}
    plain, titled = site.adopt(manifest(tool("p.a"), tool("p.b", **extras)))
    assert plain == without("_meta", tool("p.a"))
    assert titled == without("_meta", tool("p.b", **extras))


def test_field_meta_version_is_required_and_private(site):
    assert site.refusal(manifest(tool("p.a", _meta={}))) == ["/tools/0/_meta/version"]
    assert "7.7.7" not in json.dumps(site.adopt(manifest(tool("p.a", meta={"version": "7.7.7"}))))


def test_field_meta_timeout_is_capped_and_private(site):
    assert "600000" not in json.dumps(site.adopt(manifest(tool("p.a", meta={"timeoutMillis": 600_000}))))
    site.service.routes["/tools/p.a"] = hang
    assert "timeout: 1000 ms" in text_of(site.gateway.call("p.a"))


def test_field_meta_enabled_defaults_to_true_and_false_removes_the_tool(site):
    tools = tool("p.a", meta={"enabled": False}), tool("p.b"), tool("p.c", meta={"enabled": True})
    assert names(site.adopt(manifest(*tools))) == ["p.b", "p.c"]
    assert site.gateway.request("tools/call", {"name": "p.a"}).json()["error"]["code"] == -32602


def test_field_output_schema_may_be_omitted_and_is_supported_when_declared(site):
    plain, typed = site.adopt(manifest(tool("p.a"), tool("p.b", outputSchema={"type": "object"})))
    assert "outputSchema" not in plain
    assert "structuredContent" not in site.gateway.call("p.a", {"n": 1})
    assert typed["outputSchema"] == {"type": "object"}
    assert site.gateway.call("p.b", {"n": 1})["structuredContent"] == {"n": 1}


def test_fetch_200_and_valid_replaces_the_list(site):
    assert names(site.serve(manifest(tool("p.new")))) == ["p.new"]


FAULTY = ['{"bundleId": "test", "tools": [', "", manifest(tool("p.c"), {"name": "p.d"}), manifest(tool("p.c d"))]


def test_fetch_200_with_a_json_field_or_name_fault_keeps_the_last_list(site):
    for document in FAULTY:
        assert names(site.serve(Answer(document))) == ["p.a", "p.b"]


def test_fetch_200_with_a_fault_at_first_start_makes_no_list(lab):
    service = lab.service()
    gateway = lab.gateway(service.bundle(), ready=False)
    for document in FAULTY:
        service.manifest = Answer(document)
        assert gateway.request("tools/list").status_code == 503


def failures(service):
    service.routes["/moved"] = manifest()
    redirect = Answer(b"", 302, headers={"Location": f"{service.url}/moved"})
    return [hang, redirect, Answer(b"", 304), *(Answer(manifest(), status) for status in (206, 404, 500))]


def test_fetch_timeout_no_connection_4xx_or_5xx_keeps_the_last_list(site):
    for answer in failures(site.service):
        assert names(site.serve(answer)) == ["p.a", "p.b"]
    site.service.stop()
    try:
        eventually(lambda: "no connection" in site.gateway.events("manifest_fetch_failed")[-1]["error"])
        assert site.gateway.names() == ["p.a", "p.b"]
        assert site.gateway.ready()
    finally:
        site.service.start()


def test_fetch_timeout_no_connection_4xx_or_5xx_at_first_start_is_unready(lab):
    service = lab.service()
    gateway = lab.gateway(service.bundle(), ready=False, manifestTimeoutMillis=300)
    for answer in failures(service):
        service.manifest = answer
        assert gateway.request("tools/list").status_code == 503
        assert not gateway.ready()
    service.stop()
    assert gateway.request("tools/list").status_code == 503
    assert not gateway.ready()


def test_fetch_of_empty_tools_is_adopted_as_the_whole_state(site):
    assert site.serve(manifest()) == []
    assert site.gateway.ready()


def test_fetch_without_one_tool_removes_that_tool(site):
    assert names(site.serve(manifest(tool("p.b")))) == ["p.b"]
    assert site.gateway.request("tools/call", {"name": "p.a"}).json()["error"]["code"] == -32602
