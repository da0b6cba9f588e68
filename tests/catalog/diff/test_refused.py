import copy
import json

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from bundlegate.schemas.contract import schema_text
from tests.support.manifests import manifest, tool
from tests.support.needs import EXAMPLES

NEEDS_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *options):
        (path := tmp_path / "new.json").write_text(json.dumps(new), encoding="utf-8")
        text = old if isinstance(old, bytes) else json.dumps(old)
        arguments = ["diff", "-", str(path), "--format", "json", *options]
        return CliRunner().invoke(main, arguments, input=text, catch_exceptions=False)

    return run


def rules(run):
    return [change["rule"] for change in json.loads(run.stdout)["changes"]]


@pytest.mark.parametrize(
    ("old", "new", "exit_code", "expected"),
    [
        ([tool(_meta={})], [tool()], 0, ["version-changed"]),
        ([tool(description=" ")], [tool()], 0, ["description-changed"]),
        ([tool(method="GET"), {}, 5], [tool()], 0, []),
        ([tool(meta={"aliases": [1, "b", 2]})], [tool()], 1, ["alias-removed", "version-not-moved"]),
        ([tool(_meta=None)], [tool(inputSchema=NEEDS_ID)], 1, ["required-added", "version-changed"]),
        ([tool("a b")], [tool("a_b")], 1, ["tool-removed", "tool-added"]),
        ([tool(inputSchema={"type": "object", "required": True})], [tool()], 1, ["schema-unreadable"]),
    ],
)
def test_refused_manifest_is_compared_with_its_fix(diff, old, new, exit_code, expected):
    run = diff(manifest(*old), manifest(*new))
    assert (run.exit_code, rules(run)) == (exit_code, expected)
    assert "is not a manifest that the gateway accepts" in run.stderr


def test_selection_applies_and_a_missing_id_is_no_change(diff):
    run = diff({"tools": [tool("a"), tool("b")]}, manifest(tool("a")), "--exclude", "b")
    assert (run.exit_code, rules(run)) == (0, [])


def test_what_lists_no_tools_and_a_refused_fix_stay_unusable(diff):
    assert [diff(old, manifest()).exit_code for old in (b"{", [], {"bundleId": "test"})] == [2, 2, 2]
    assert diff(manifest(tool(_meta={})), manifest(tool(_meta={}))).exit_code == 2


def test_token_of_the_old_manifest_is_not_repeated(diff):
    token = "ghp_" + "aZ3k9Qw7Lm2Xv8Rt5Yp1Bn6Cd4Fg0HjKsEuW"
    old, new = ({"type": "object", "properties": {"key": {"enum": [text]}}} for text in (token, "other"))
    run = diff(manifest(tool(inputSchema=old)), manifest(tool(inputSchema=new)))
    assert "enum-narrowed" in rules(run)
    assert token not in run.stdout + run.stderr


def test_any_field_may_be_wrong(diff):
    hints, meta = {"readOnlyHint": True}, {"aliases": ["b"], "timeoutMillis": 5, "enabled": True}
    good = tool(title="A", annotations=hints, icons=[{"src": "a"}], outputSchema={}, meta=meta)
    places = [(key,) for key in good] + [(key, inner) for key in ("_meta", "annotations") for inner in good[key]]
    for *holder, key in [*places, ("_meta", "bundlegate/operation"), ("endpoint",)]:
        for value in (None, 1.5, "", [[]], {"a": []}):
            bad = copy.deepcopy(good)
            (bad[holder[0]] if holder else bad)[key] = value
            assert diff(manifest(bad), manifest(good)).exit_code in (0, 1)


def test_each_refused_example_is_compared_unless_it_lists_no_tools(diff):
    new = json.loads((EXAMPLES / "manifest-response.json").read_bytes())
    codes = [diff(path.read_bytes(), new).exit_code for path in EXAMPLES.glob("invalid/*.json")]
    assert codes.count(2) < 8 < codes.count(0) + codes.count(1)


def test_staging_a_rule_is_compatible_and_enforcing_it_is_not(diff):
    today, staged, enforced = (json.loads(schema_text("manifest")) for _ in range(3))
    rule = {"required": ["revision"], "properties": {"revision": {"format": "date"}}}
    staged["allOf"], enforced["allOf"] = [rule | {"x-severity": "warning"}], [rule]
    assert rules(diff(today, staged, "--schema")) == ["schema-compatible"]
    assert "required-added" in rules(diff(staged, enforced, "--schema"))
