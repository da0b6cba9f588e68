import html
import json
import re

import jsonschema
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bundlegate.cli.main import main
from bundlegate.core import markdown
from bundlegate.schemas.parameters import parameter_rows
from bundlegate.schemas.walking import walk
from tests.support.manifests import manifest, tool
from tests.support.needs import EXAMPLES, outside_data

RENDERER = MarkdownIt().enable(["table", "strikethrough"])


def docs(document):
    text = document if isinstance(document, bytes) else json.dumps(document)
    return CliRunner().invoke(main, ["docs", "-"], input=text, catch_exceptions=False)


def rows(**schema):
    return {row.name: (row.type, row.required, dict(row.facts)) for row in parameter_rows({"type": "object", **schema})}


def test_reference_holds_nothing_private():
    shown = tool("shown", endpoint="/private", note="private", meta={"version": "private", "aliases": ["private"]})
    hidden = tool("private1", meta={"listed": False}), tool("private2", meta={"enabled": False})
    page = docs(manifest(shown, *hidden, revision="private")).stdout
    assert "## `shown`" in page
    assert "private" not in page


def test_refused_manifest_has_no_reference():
    result = docs(manifest(tool("a b")))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "invalid-name" in result.stderr


def test_numbers_keep_their_digits():
    text = json.dumps(manifest(tool(inputSchema={"type": "object", "properties": {"a": {"default": "N"}}})))
    page = docs(text.replace('"N"', "12345678901234567.10").encode()).stdout
    assert "| `a` | any | no | Default: `12345678901234567.10` |" in page


def test_rows_follow_objects_arrays_and_references():
    line = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    properties = {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/품목"}, "maxItems": 5},
        "kind": {"type": ["string", "null"], "enum": ["a", None]},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "parent": {"$ref": "#"},
        "never": False,
    }
    assert rows(properties=properties, required=["lines"], **{"$defs": {"품목": line}}) == {
        "lines": ("array of object", True, {"Maximum items": ("5",)}),
        "lines[].n": ("integer", True, {"At least": ("1",)}),
        "kind": ("string or null", False, {"One of": ('"a"', "null")}),
        "labels": ("object", False, {}),
        "labels.*": ("string", False, {}),
        "parent": ("object", False, {"Same structure as": ("the whole object",)}),
        "never": ("not allowed", False, {}),
    }


def test_what_one_alternative_requires_is_not_required():
    a, b = ({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]} for name in "ab")
    found = rows(
        properties={"either": {"oneOf": [a, b]}, "maybe": {"anyOf": [{**a, "properties": {}}, {"type": "null"}]}}
    )
    assert [name for name, (_, required, _) in found.items() if required] == ["maybe.a"]
    assert found["either.b"][0] == "string"


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        ({"enum": ["a", "b"]}, "string"),
        ({"enum": [1, "a", None]}, "integer or string or null"),
        ({"enum": [1, 2.5]}, "number"),
        ({"const": False}, "boolean"),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, "integer"),
        ({"anyOf": [{"const": "auto"}, {"minProperties": 1}]}, "any"),
        ({"anyOf": [{"const": "auto"}, {"type": "integer"}, {"minLength": 3}]}, "any"),
        ({"anyOf": [{"allOf": [{"enum": ["a"]}, {"description": "d"}]}, {"type": "null"}]}, "string or null"),
        ({"anyOf": [{"const": "auto"}, {"properties": {"b": {}}}]}, "string or object"),
        ({"if": {"type": "integer"}, "then": {"const": 0}}, "any"),
        ({"anyOf": [{"enum": ["a"]}, {"type": "null"}]}, "string or null"),
        ({"enum": [1, 2], "allOf": [{"type": "number"}]}, "number"),
        ({"type": "array", "items": {"enum": [0.5]}}, "array of number"),
    ],
)
def test_listed_values_give_the_type_where_none_is_named(schema, shown):
    page = docs(manifest(tool(inputSchema={"type": "object", "properties": {"a": schema}}))).stdout
    assert f"| `a` | {shown} | no |" in page


def test_shared_definitions_do_not_multiply_the_rows():
    defs = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}} for n in range(30)}
    assert len(rows(**{"$ref": "#/$defs/d0", "$defs": {**defs, "d30": {}}})) == 60


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"|`\\*_~<>&[]()!#-+=.1a 가", "<b>", "&amp;", "```"]), min_size=1).map("".join))
def test_text_and_code_render_as_they_were_written(words):
    cells = RENDERER.render(markdown.table(["a", "b"], [[markdown.text(words), markdown.code(words)]]))
    prose, literal = re.fullmatch(r"(?s).*<td>([^<]*)</td>\n<td><code>([^<]*)</code></td>.*", cells).groups()
    assert (html.unescape(prose), html.unescape(literal)) == (words.strip(), words)
    paragraph = re.fullmatch(r"(?:<p>([^<]*)</p>\n)?", RENDERER.render(markdown.text(words)))
    assert html.unescape(paragraph[1] or "") == words.strip()


def test_line_breaks_stay_inside_a_cell():
    assert markdown.text("a\r\n\nb\x1b") == r"a<br><br>b\\u001b"


@pytest.mark.parametrize("path", sorted((EXAMPLES / "valid").glob("*.json")), ids=lambda path: path.stem)
def test_valid_example_has_a_reference(path):
    assert docs(path.read_bytes()).stdout.startswith("# insurance-processing\n")


def test_every_parameter_of_the_real_tools_has_a_row():
    text = outside_data("data/github-tools.manifest.json").read_bytes()
    sections = RENDERER.render(docs(text).stdout).split("<h2>")[1:]
    for entry, section in zip(json.loads(text)["tools"], sections, strict=True):
        for name in entry["inputSchema"].get("properties", {}):
            assert f"<td><code>{name}</code></td>" in section


@pytest.mark.parametrize("name", ["manifest", "config"])
def test_printed_schema_stands_alone(name):
    schema = json.loads(CliRunner().invoke(main, ["schema", name]).stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert {node["$ref"][0] for _, node in walk(schema) if "$ref" in node} == {"#"}
