"""`import`, `check`, `diff` and `docs` on OpenAPI documents."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.cli.check.running import clean, findings, text_of
from tests.sources.openapi.documents import INTEGER, STRING, body, document, operation, parameter, record, ref
from tests.support.manifests import tool
from tests.support.needs import EXAMPLES

WRITERS = {
    "json": lambda value: json.dumps(value, indent=1, ensure_ascii=False),
    "yaml": lambda value: yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, allow_unicode=True),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def claims(claim, schemas=None):
    reply = {"200": {"description": "OK", "content": {"application/json": {"schema": claim}}}}
    item = {
        "get": operation(parameter("q"), name="find", responses=reply),
        "post": operation(name="create", requestBody=body(claim)),
    }
    return document({"/claims": item}, schemas, info={"title": "청구 API", "version": "1"})


def inline(**properties):
    return claims(ref("Claim"), {"Claim": record(**properties)})


def write(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text := WRITERS[name.rpartition(".")[2]](value), encoding="utf-8")
    return text


def line_of(word, text):
    [number] = [number for number, line in enumerate(text.split("\n"), 1) if word in line]
    return number


def changes(*arguments, **options):
    return json.loads(run("diff", *arguments, "--format", "json", **options).stdout)["changes"]


@pytest.mark.parametrize("way", ["file", "url", "stdin"])
@pytest.mark.parametrize("form", WRITERS)
def test_every_command_reads_a_document_and_gives_its_lines(lab, form, way):
    write("old.json", inline(amount=INTEGER))
    text = write(f"new.{form}", inline(amount={"type": "integer", "maximum": 9, "minimun": 1}))
    service = lab.service()
    service.routes["/v3/api-docs"] = text
    source = {"file": f"new.{form}", "url": f"{service.url}/v3/api-docs", "stdin": "-"}[way]

    [found] = findings(source, input=text)
    assert (found["rule"], found["line"]) == ("dropped-keyword", line_of("minimun", text))
    assert found["pointer"] == "/components/schemas/Claim/properties/amount/minimun"
    [change] = changes("old.json", source, input=text)
    assert (change["rule"], change["witness"]) == ("bound-tightened", {"amount": 10})
    assert (change["file"], change["line"]) == (
        "standard input" if way == "stdin" else source,
        line_of("maximum", text),
    )
    assert "| `amount` | integer |" in run("docs", source, input=text).stdout
    imported = run("import", source, input=text).stdout
    assert [each["name"] for each in json.loads(imported)["tools"]] == ["find", "create"]
    assert run("check", "-", "--strict", input=imported).exit_code == 0


@pytest.mark.parametrize("form", WRITERS)
def test_findings_and_changes_point_into_the_file_beside_the_document(form):
    for folder in ("old", "new"):
        root = write(f"{folder}/api.yaml", claims({"$ref": f"claim.{form}#/Claim"}))
    write(f"old/claim.{form}", {"Claim": record(amount=INTEGER)})
    text = write(f"new/claim.{form}", {"Claim": record(amount={"type": "integer", "maximum": 9, "minimun": 1})})
    file, line = f"new/claim.{form}", line_of("minimun", text)
    config = write("config.yaml", {"bundles": [{"id": "x", "openapiFile": "new/api.yaml", "baseEndpoint": "http://x"}]})
    Path("config.yaml").write_text(config + "  include: ['*']\n", encoding="utf-8")

    for source in (["new/api.yaml"], ["--config", "config.yaml"]):
        assert f"at {file}:{line}:" in run("check", *source).stdout
        assert f"::warning file={file},line={line}," in run("check", *source, "--format", "github").stdout
        assert [(each["pointer"], each["line"]) for each in findings(*source)] == [
            (f"claim.{form}#/Claim/properties/amount/minimun", line)
        ]
    [change] = changes("old/api.yaml", "new/api.yaml")
    assert (change["file"], change["line"]) == (file, line_of("maximum", text))

    from_stdin = run("diff", "-", "new/api.yaml", input=root)
    assert from_stdin.exit_code == 2
    assert "Give it as a file" in from_stdin.stderr
    assert "Standard input has no folder" in run("check", "-", input=root).stdout


def test_removed_argument_is_breaking_and_a_changed_reply_is_with_output_schemas():
    write("old.yaml", inline(amount=INTEGER, reason=STRING))
    write("new.yaml", inline(amount=INTEGER))
    [change] = changes("old.yaml", "new.yaml")
    assert (change["tool"], change["rule"], list(change["witness"])) == ("create", "property-removed", ["reason"])
    write("new.yaml", inline(amount=STRING, reason=STRING))
    assert run("diff", "old.yaml", "new.yaml", "--include", "find").exit_code == 0
    [change] = changes("old.yaml", "new.yaml", "--include", "find", "--output-schemas")
    assert (change["rule"], type(change["witness"]["amount"])) == ("output-widened", str)
    assert change["pointer"] == "/components/schemas/Claim/properties/amount/type"


def test_renumbered_name_is_breaking():
    write("old.yaml", document({"/claims": {"get": operation(name="get_1")}}))
    write(
        "new.yaml", document({"/agents": {"get": operation(name="get_1")}, "/claims": {"get": operation(name="get_2")}})
    )
    result = run("diff", "old.yaml", "new.yaml")
    assert result.exit_code == 1
    assert 'The name stood for "GET /claims", and now stands for "GET /agents"' in result.stdout


def test_excluded_tool_of_a_manifest_draws_no_warning_and_no_change():
    Path("old.json").write_text(text_of(clean(), clean("gone")), encoding="utf-8")
    Path("new.json").write_text(text_of(clean(), tool("odd", inputSchema={"type": "object"})), encoding="utf-8")
    assert findings("new.json")
    assert len(changes("old.json", "new.json")) == 2
    assert findings("new.json", "--include", "echo") == changes("old.json", "new.json", "--include", "echo") == []


def test_check_of_a_manifest_imports_nothing_of_openapi():
    command = [sys.executable, "-X", "importtime", "-m", "bundlegate", "check", EXAMPLES / "valid/minimal.json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "bundlegate.sources.kinds" in modules
    assert modules.isdisjoint(["yaml", "httpx", "aiohttp", "bundlegate.sources.openapi"])


def test_check_counts_the_tools_of_a_document():
    paths = {f"/{name}": {"get": operation(name=name)} for name in ("a", "b", "c")}
    write("api.yaml", document(paths | {"/d": {"get": operation({"$ref": "gone.yaml#/p"}, name="d")}}))
    assert "api.yaml: 2 accepted, 1 not included, 1 left out." in run("check", "api.yaml", "--exclude", "c").stdout


@pytest.mark.parametrize(
    ("pattern", "remedy"),
    [
        ("get_claim", 'Did you mean "get_claim_claims__no__get"?'),
        ("getClaim", 'Did you mean "get_claim_claims__no__get"?'),
        ("tag:청구api", 'Did you mean "tag:청구 API"?'),
        ("GET", "* stands for any of either."),
        ("/claims/*", "Correct it."),
        ("get*,list*", "Give each pattern separately."),
        ("?", "Correct it."),
    ],
)
def test_pattern_that_matches_nothing_has_a_remedy_and_no_line(pattern, remedy):
    write("api.yaml", document({"/claims": {"get": operation(name="get_claim_claims__no__get", tags=["청구 API"])}}))
    [found] = findings("api.yaml", "--exclude", pattern)
    assert remedy in found["message"]
    assert "line" not in found


def test_diff_does_not_pass_when_its_patterns_leave_nothing_to_compare():
    write("old.yaml", inline(amount=INTEGER))
    write("new.yaml", inline(amount=STRING))
    result = run("diff", "old.yaml", "new.yaml", "--include", "craete")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "nothing was compared" in result.stderr


def test_reference_says_a_summary_once():
    item = {"get": operation(name="a", summary="청구 조회", description="번호로 찾습니다.")}
    page = run("docs", "-", input=json.dumps(document({"/claims": item}))).stdout
    assert "## `a`\n\n청구 조회<br><br>번호로 찾습니다.\n\n" in page
