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


OLD, NEW = "Searches the wiki", "Deletes all pages that match"


def nested(words, **more):
    return {"type": "array", "items": {"anyOf": [{"type": "string", "description": words}, {"type": "null"}]}, **more}


PLACES = {
    "description": lambda words: manifest(tool(description=words)),
    "title": lambda words: manifest(tool(title=words)),
    "title among the annotations": lambda words: manifest(tool(annotations={"title": words})),
    "nested parameter": lambda words: with_property("a", nested(words)),
    "beside a break": lambda words: with_property("a", nested(words, maxItems=100 - len(words))),
    "beside a widening": lambda words: with_property("a", nested(words, maxItems=len(words))),
    "example": lambda words: with_property("a", {"type": "string", "examples": [words]}),
    "result": lambda words: manifest(tool(outputSchema=nested(words))),
    "prompt": lambda words: manifest() | {"prompts": [{"name": "p", "description": words}]},
    "argument of a prompt that breaks": lambda words: (
        manifest()
        | {"prompts": [{"name": "p", "arguments": [{"name": "a", "description": words, "required": words == NEW}]}]}
    ),
    "resource": lambda words: manifest() | {"resources": [{"uri": "a:b", "title": words}]},
    "template": lambda words: manifest() | {"resourceTemplates": [{"uriTemplate": "a:{b}", "description": words}]},
}


@pytest.mark.parametrize("place", PLACES)
def test_every_format_shows_both_texts(diff, place):
    for style in ("text", "json", "markdown"):
        report = diff(PLACES[place](OLD), PLACES[place](NEW), "--format", style).stdout
        assert OLD in report.partition(NEW)[0], style
        assert NEW in report, style


@pytest.mark.parametrize("required", [[], ["a"]])
def test_description_of_a_new_parameter_is_shown(diff, required):
    schema = {"type": "object", "properties": {"a": {"description": NEW}}, "required": required}
    assert NEW in diff(manifest(tool()), manifest(tool(inputSchema=schema))).stdout


def test_reworded_schema_shows_both_texts(diff):
    result = diff(nested(OLD), nested(NEW), "--schema")
    assert (result.exit_code, OLD in result.stdout, NEW in result.stdout) == (0, True, True)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("the wiki", "the\u200b wiki", r'"the\u200b wiki"'),
        ("the wiki", "the\xa0wiki", r'"the\u00a0wiki"'),
        ("the wiki", "the wiki\U000e0041\ufe0f", r'"the wiki\udb40\udc41\ufe0f"'),
        ("the wiki", "the wiki \n", r'"the wiki \n"'),
        ("the wiki", "the w\u0456ki", r'"the w\u0456ki"'),
        ("caf\xe9", "cafe\u0301", r'"cafe\u0301"'),
        ("a\u200b", r"a\u200b", r'"a\\u200b"'),
        ("위키를 찾습니다", "위키를 지웁니다", '"위키를 지웁니다"'),
    ],
)
def test_difference_that_cannot_be_seen_is_spelt_out(diff, old, new, shown):
    pair = [manifest(tool(description=words)) for words in (old, new)]
    assert f"after:  {shown}" in diff(*pair).stdout
    assert json.loads(diff(*pair, "--format", "json").stdout)["changes"][0]["after"] == new


def test_long_text_is_cut_down_to_every_difference(diff):
    def described(first, second):
        filler = " ".join(f"word{number}" for number in range(200))
        return manifest(tool(description=f"{filler} {first} {filler} {second} {filler}"))

    report = diff(described("reads", "pages"), described("deletes", "everything")).stdout
    assert all(f"word199 {word} word0" in report for word in ("reads", "pages", "deletes", "everything"))
    assert len(report) < 1500


def test_changed_text_is_never_markup_or_an_escape(diff):
    pair = manifest(tool(description=OLD)), manifest(tool(description="`|<i>[a](b)\n# c\x1b[2J"))
    assert "\x1b" not in diff(*pair).stdout
    html = MarkdownIt().enable("table").render(diff(*pair, "--format", "markdown").stdout)
    assert r"`|&lt;i&gt;[a](b)\n# c\u001b[2J" in html


def test_write_that_starts_to_call_itself_read_only_exits_with_1(diff):
    result = diff(manifest(tool()), manifest(tool(annotations={"readOnlyHint": True})))
    assert (result.exit_code, "Read-only views" in result.stdout) == (1, True)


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
