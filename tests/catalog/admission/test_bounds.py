import pytest

from bundlegate.schemas.contract import Shape
from tests.catalog.admission.judging import findings, judge, nested
from tests.support.manifests import manifest, tool


@pytest.fixture
def faults_built(monkeypatch):
    built, faults = [], Shape.faults

    def counted(shape, value):
        built.extend(found := faults(shape, value))
        return found

    monkeypatch.setattr(Shape, "faults", counted)
    return built


@pytest.mark.parametrize(
    "fields", [{"description": ""}, {"endpoint": ".."}, {"enabled": False}, {"outputSchema": {"type": 1}}]
)
def test_search_ends_after_a_thousand_faults_and_says_so(fields, faults_built):
    *listed, last = findings(manifest(*(tool(f"t{n}", **fields) for n in range(3000))))
    assert [finding.tool for finding in listed] == [f"t{n}" for n in range(1000)]
    assert last.rule == "too-many-faults"
    assert len(faults_built) <= 1001


def test_long_list_costs_no_more_than_one_that_is_just_too_long(faults_built):
    found = findings(manifest(tool(meta={"aliases": [1] * 100_000})))
    assert "/tools/0/_meta/aliases" in [finding.pointer for finding in found]
    assert len(faults_built) < 1000


def test_finding_is_small_whatever_it_is_about():
    long = "가" * 10_000
    schema = nested(lambda inner: {"type": "object", "properties": {long: inner}}, 20, {"type": 1})
    refusal = judge(manifest(tool(long, inputSchema=schema), revision=long))
    assert [finding.rule for finding in refusal.findings] == ["invalid-name", "invalid-schema"]
    for finding in refusal.findings:
        assert (len(finding.tool), len(refusal.revision)) == (200, 200)
        assert max(len(finding.pointer), len(finding.message)) <= 1000
    assert "The dialect is" in refusal.findings[1].message
