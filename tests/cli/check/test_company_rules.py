import json
import subprocess
import sys

import pytest

from bundlegate.core import workers
from tests.cli.check.running import check, clean, findings, taking, text_of
from tests.support.manifests import manifest
from tests.support.manual import blocks
from tests.support.needs import ROOT
from tests.support.rules import STAGED, TITLE, of_tools, rules_file

DOCUMENT = """\
openapi: 3.1.0
info: {title: Claims, version: "1"}
paths:
  /claims:
    get:
      operationId: listClaims
      description: Lists the claims of a customer.
      responses: {"200": {description: Fine}}
    post:
      operationId: fileClaim
      description: Files a claim for a customer.
      responses: {"200": {description: Fine}}
"""
LISTS = {"x-rule": "only-lists", "description": "Start with list.", "properties": {"name": {"pattern": "^list"}}}
BACKTRACKS = {"x-rule": "slow", "properties": {"description": {"pattern": r"^(a|aa)+\1$"}}}


@pytest.fixture
def judged(tmp_path):
    def run(schema, text, *options):
        found = findings("-", "--rules", rules_file(tmp_path, schema), *options, input=text)
        return [(each["severity"], each["rule"], each["pointer"]) for each in found]

    return run


def test_example_of_the_manual_gives_findings_at_their_lines(tmp_path):
    rules = "--rules", rules_file(tmp_path, blocks("docs/guides/check.md", "yaml")[0], "company.yaml")
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest(clean()), indent=1), encoding="utf-8")
    error, warning = findings(path, *rules)
    assert (error["rule"], error["severity"], error["line"], error["tool"]) == ("short-description", "error", 6, "echo")
    assert error["message"].endswith("20 characters. Say in 20 characters or more what the tool does.")
    assert (warning["rule"], warning["severity"], warning["line"]) == ("missing-title", "warning", 4)
    assert warning["message"].endswith("for people. Once this rule is enforced, the source is refused.")
    assert findings(path, *rules, "--ignore", "missing-title") == [error]
    assert "Only a warning can be ignored" in check(path, *rules, "--ignore", "short-description").stderr
    assert "Give the tool a title for people. It is staged" in check(*rules, "--explain", "missing-title").stdout
    assert "needs --rules or --config" in check("--explain", "missing-title").stderr


@pytest.mark.parametrize("form", ["text", "github"])
def test_staged_rule_fails_only_when_strict(tmp_path, form):
    arguments = "-", "--rules", rules_file(tmp_path, of_tools(TITLE | STAGED)), "--format", form
    run = check(*arguments, input=text_of(clean("a"), clean("b")))
    assert (run.exit_code, "missing-title (2 times)" in run.stdout) == (0, True)
    assert check(*arguments, "--strict", input=text_of(clean())).exit_code == 1
    assert check(*arguments, "--strict", input=text_of(clean(title="A"))).exit_code == 0


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (of_tools({"required": ["title"]}), [("error", "company")]),
        (of_tools({"required": ["title"]}) | STAGED, [("warning", "company")]),
        (of_tools({"required": ["title"]}) | {"x-rule": "outer"}, [("error", "outer")]),
        (of_tools(TITLE) | {"x-rule": "outer"} | STAGED, [("warning", "missing-title")]),
        (of_tools({"$ref": "#/$defs/a"} | STAGED, **{"$defs": {"a": TITLE}}), [("warning", "missing-title")]),
        (
            of_tools(
                {"$ref": "#/$defs/a"},
                **{"$defs": {"a": {"x-rule": "a", "$ref": "#/$defs/b"}, "b": {"required": ["title"]}}},
            ),
            [("error", "a")],
        ),
        (of_tools({"anyOf": [TITLE | STAGED, {"type": "null"}]}), [("warning", "missing-title")]),
        (of_tools({"if": {"required": ["name"]}, "then": TITLE | STAGED}), [("warning", "missing-title")]),
        (of_tools(TITLE | STAGED, TITLE | {"x-rule": "other"}), [("error", "other"), ("warning", "missing-title")]),
    ],
)
def test_fault_has_the_nearest_name_and_the_severity_of_its_place(judged, schema, expected):
    assert judged(schema, text_of(clean(title=None))) == [(*each, "/tools/0/title") for each in expected]


def test_rules_are_reported_beside_the_faults_of_a_refused_manifest(judged):
    assert judged(of_tools(TITLE | STAGED, LISTS), text_of(clean(description=" "))) == [
        ("error", "blank-description", "/tools/0/description"),
        ("error", "only-lists", "/tools/0/name"),
        ("warning", "missing-title", "/tools/0/title"),
    ]
    for text in ("[]", "{", '{"tools": 5}', '{"tools": [5, {"name": 5}]}'):
        assert judged(of_tools(TITLE | STAGED, LISTS), text)[0][0] == "error"


def test_document_loses_only_the_tool_that_breaks_an_enforced_rule(tmp_path):
    def run(schema):
        return findings("-", "--rules", rules_file(tmp_path, schema), input=DOCUMENT)

    [lost] = run(of_tools(LISTS) | {"allOf": [{"properties": {"tools": {"maxItems": 1}}}]})
    assert (lost["rule"], lost["tool"], lost["line"]) == ("left-out", "fileClaim", 9)
    assert "(only-lists)" in lost["message"]
    [staged] = run(of_tools(LISTS | STAGED))
    assert (staged["rule"], staged["pointer"], staged["line"]) == ("only-lists", "/paths/~1claims/post", 9)
    assert staged["message"].endswith("the tool is left out.")
    [whole] = run({"properties": {"tools": {"maxItems": 1}}})
    assert (whole["severity"], whole["rule"], whole["pointer"]) == ("error", "company", "")
    assert [each["rule"] for each in run(of_tools({"required": ["a"]}))] == ["nothing-served", "left-out", "left-out"]


def test_costly_rule_ends_and_refuses_only_if_it_is_enforced(judged, monkeypatch):
    monkeypatch.setattr(workers, "caps", workers.Caps(cpu_millis=300))
    text = text_of(clean(description="a" * 80 + "!"))
    assert judged(of_tools(BACKTRACKS), text) == [("error", "rule-too-costly", "")]
    assert judged(of_tools(BACKTRACKS | STAGED, TITLE), text) == [
        ("error", "missing-title", "/tools/0/title"),
        ("warning", "rule-too-costly", ""),
    ]


def test_many_faults_are_cut_short_and_are_not_too_costly(judged):
    text = text_of(*(clean(f"t{number}") for number in range(1100)))
    assert judged(of_tools(TITLE), text)[999:] == [
        ("error", "missing-title", "/tools/999/title"),
        ("error", "too-many-faults", ""),
    ]
    assert [rule for _, rule, _ in judged(of_tools(TITLE | STAGED), text)] == ["missing-title"] * 1000


def test_fault_in_every_argument_is_not_too_costly(judged):
    described = {"additionalProperties": {"x-rule": "bare", "required": ["description"]} | STAGED}
    rule = {"properties": {"inputSchema": {"properties": {"properties": described}}}}
    schema = taking({f"a{number}": {"type": "string"} for number in range(50)})
    text = text_of(*(clean(f"t{number}", inputSchema=schema) for number in range(100)))
    assert {rule for _, rule, _ in judged(of_tools(rule), text)} == {"bare"}


def test_configuration_brings_its_rules_and_the_option_adds_to_them(lab, tmp_path):
    bundle = lab.service(manifest(clean())).bundle()
    config = json.dumps({"bundles": [bundle], "rules": [rules_file(tmp_path, of_tools(TITLE | STAGED))]})
    found = findings("--config", "-", "--rules", rules_file(tmp_path, of_tools(LISTS), "next.json"), input=config)
    assert [(each["bundle"], each["rule"]) for each in found] == [("test", "only-lists"), ("test", "missing-title")]
    assert findings("--config", "-", "--ignore", "missing-title", input=config) == []
    assert "Give the tool a title." in check("--config", "-", "--explain", "missing-title", input=config).stdout


def test_unusable_file_is_no_finding(tmp_path):
    run = check("-", "--rules", tmp_path / "absent.yaml", input=text_of(clean()))
    assert (run.exit_code, "absent.yaml: it cannot be read" in run.stderr) == (2, True)


def test_admission_without_rules_imports_none_of_their_code():
    program = (
        "import sys, bundlegate.gateway.process\n"
        "from tests.catalog.admission.judging import AdmissionSettings, admitted, config_of, manifest, tool\n"
        "AdmissionSettings.by_bundle(config_of()), admitted(manifest(tool()))\n"
        "print([name for name in sys.modules if name.startswith('bundlegate.catalog.admission.rul')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT) == "[]\n"
