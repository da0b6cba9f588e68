import json
from decimal import Decimal

import jsonschema
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from bundlegate.cli.main import main
from bundlegate.schemas.contract import schema_text
from tests.support.manifests import manifest, tool


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *options, **env):
        (tmp_path / "new.json").write_text(new if isinstance(new, str) else json.dumps(new), encoding="utf-8")
        arguments = ["diff", "-", str(tmp_path / "new.json"), *options]
        text = old if isinstance(old, str) else json.dumps(old)
        return CliRunner().invoke(main, arguments, input=text, env=env, catch_exceptions=False)

    return run


def with_property(name, schema, **fields):
    return manifest(tool(inputSchema={"type": "object", "properties": {name: schema}}, **fields))


def test_compatible_changes_exit_with_0(diff):
    assert diff(manifest(), manifest()).stdout == "No changes.\n"
    result = diff(manifest(), manifest(tool()))
    assert result.exit_code == 0
    assert result.stdout.endswith("0 breaking, 0 unproven, 1 compatible.\n")


def test_json_has_a_witness_only_where_there_is_one_and_keeps_its_digits(diff):
    old = json.dumps(with_property("a", {"enum": [1, "N"]})).replace('"N"', "12345678901234567.10")
    result = diff(old, with_property("a", {"enum": [1]}), "--format", "json")
    narrowed, note = json.loads(result.stdout, parse_float=Decimal)["changes"]
    assert result.exit_code == 1
    assert narrowed.pop("witness") == {"a": Decimal("12345678901234567.10")}
    assert list(narrowed) == list(note) == ["rule", "verdict", "tool", "pointer", "message"]


def test_text_from_a_manifest_is_never_markup_or_an_escape(diff):
    name = "[red]a|`b`<i>\n\x1b]0;x\x07\x9b"
    pair = with_property(name, {"type": "string"}), with_property(name, {"type": "integer"})
    reports = {style: diff(*pair, "--format", style).stdout for style in ("text", "json", "markdown")}
    assert not set("".join(reports.values())) & set("\x1b\x07\x9b")
    assert "[red]a|`b`<i>" in reports["text"]
    assert list(json.loads(reports["json"])["changes"][0]["witness"]) == [name]
    html = MarkdownIt().enable("table").render(reports["markdown"])
    assert "<i>" not in html
    assert "<code>/tools/0/inputSchema/properties/[red]a|`b`&lt;i&gt;" in html


def test_terminal_report_is_coloured(diff):
    result = diff(manifest(tool()), manifest(), FORCE_COLOR="1", TERM="xterm", NO_COLOR=None)
    assert "\x1b[1;31mbreaking" in result.stdout


@pytest.mark.parametrize(
    ("old", "options", "cause"),
    [
        ("{", [], "invalid-json"),
        ({"bundleId": "test", "tools": 5}, [], "/tools"),
        ("{", ["--schema"], "cannot be read as JSON"),
        ("[]", ["--schema"], "not a JSON object"),
        ({"$ref": "other.json"}, ["--schema"], "unresolved-ref"),
        (manifest(), ["--schema"], "Leave out --schema"),
    ],
)
def test_unusable_input_exits_with_2_and_names_the_cause(diff, old, options, cause):
    result = diff(old, manifest(), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "standard input" in result.stderr
    assert cause in result.stderr


def test_standard_input_is_not_read_twice():
    result = CliRunner().invoke(main, ["diff", "-", "-"], input="{}")
    assert result.exit_code == 2
    assert "cannot both be -" in result.stderr


@pytest.mark.parametrize(
    "tighten",
    [
        lambda schema: schema["required"].append("revision"),
        lambda schema: schema["$defs"]["ToolMeta"]["properties"]["timeoutMillis"].update(maximum=60000),
        lambda schema: schema["$defs"]["Tool"]["properties"]["description"].update(maxLength=200),
    ],
)
def test_tightened_contract_shows_a_manifest_that_it_would_refuse(diff, tighten):
    old, new = json.loads(schema_text("manifest")), json.loads(schema_text("manifest"))
    tighten(new)
    result = diff(old, new, "--schema", "--format", "json")
    [change] = json.loads(result.stdout)["changes"]
    assert result.exit_code == 1
    assert jsonschema.Draft202012Validator(old).is_valid(change["witness"])
    assert not jsonschema.Draft202012Validator(new).is_valid(change["witness"])
    assert diff(new, old, "--schema").exit_code == 0


def test_unproven_change_alone_exits_with_1(diff):
    old, new = (with_property("a", {"type": "string", "pattern": one}) for one in ("^(?=a)a+$", "^(?=a)a*$"))
    result = diff(old, new, "--format", "json")
    assert result.exit_code == 1
    assert [(one["verdict"], "witness" in one) for one in json.loads(result.stdout)["changes"]] == [("unproven", False)]


def test_korean_is_escaped_for_a_terminal_that_cannot_show_it(tmp_path):
    old = tmp_path / "old.json"
    old.write_text(json.dumps(with_property("a", {"enum": ["가", "나"]})), encoding="utf-8")
    new = json.dumps(with_property("a", {"enum": ["가"]}))
    result = CliRunner(charset="latin-1").invoke(main, ["diff", str(old), "-"], input=new, catch_exceptions=False)
    assert r'witness: {"a":"\ub098"}' in result.stdout
