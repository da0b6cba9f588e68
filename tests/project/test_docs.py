"""The manual's links hold, and the examples that need a stage of their own do what it says."""

import json
import re
import shutil
from urllib.parse import unquote, urlsplit

import pytest
from ruamel.yaml import YAML

from bundlegate.catalog.tools import Bundle
from tests.catalog.admission.judging import judge_alone
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.manual import COMMIT, PAGES, block, blocks, claims_document, shell, tokens
from tests.support.needs import ROOT, program
from tests.support.service import Answer


def anchors(page):
    parsed = tokens(page)
    headings = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        inline = [child for token in tokens(page) for child in token.children or ()]
        for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
            parts = urlsplit(unquote(link))
            target = page.parent / parts.path if parts.path else page
            fragment = parts.fragment if target.suffix == ".md" else ""
            if not parts.scheme and not (target.exists() and (not fragment or fragment in anchors(target))):
                broken.append((page.name, link))
    assert broken == []


def test_architecture_page_names_files_that_exist():
    table = (ROOT / "docs/project/architecture.md").read_text(encoding="utf-8").partition("## To change X")[2]
    paths = re.findall(r"`([\w/.-]+(?:\.py|\.json|/))`", table)
    assert len(paths) >= 10
    assert [
        path for path in paths if not (ROOT / path).exists() and not (ROOT / "service/bundlegate" / path).exists()
    ] == []


def test_example_event_stream_is_read(lab):
    service = lab.service(manifest(tool()))
    reply = blocks("docs/guides/tool-service.md", "http")[1].replace("\n", "\r\n").encode()
    service.routes["/tools/echo"] = lambda seen: seen.connection.sendall(reply)
    assert lab.gateway(service.bundle()).call("echo")["structuredContent"] == {"count": 2}


def test_example_call_is_what_a_service_gets(lab):
    head, _, body = block("docs/guides/tool-service.md", "POST ").partition("\n\n")
    request, *lines = head.splitlines()
    headers = dict(line.split(": ") for line in lines)
    service = lab.service(manifest(tool(name := request.rpartition("/")[2])))
    lab.gateway(service.bundle()).call(name, json.loads(body), headers=headers)
    [seen] = service.calls
    assert (f"{seen.method} {seen.path}", seen.body.decode()) == (request, body.strip())
    assert {name: seen.headers[name] for name in headers} == headers


def test_example_refusal_is_what_a_model_reads(lab):
    fields = {"count": {"type": "integer"}, "state": {"enum": ["open", "closed"]}, "dryRun": {"type": "boolean"}}
    service = lab.service(manifest(tool(inputSchema={"type": "object", "properties": fields})))
    refusal = lab.gateway(service.bundle()).call("echo", {"count": "3", "state": "new", "dry_run": True})
    shown = next(each for each in blocks("docs/guides/validation.md") if each.startswith("Invalid"))
    assert sorted(text_of(refusal).splitlines()) == sorted(shown.splitlines())


def test_example_change_is_what_diff_prints(tmp_path):
    for name, text in (("old", "Searches the wiki"), ("new", "Deletes all pages that match")):
        (tmp_path / name).write_text(json.dumps(manifest(tool("wiki_search", description=text))))
    assert (
        block("docs/guides/diff.md", "compatible  wiki_search").strip()
        in shell("bundlegate diff old new", tmp_path).stdout
    )


def test_example_fault_is_what_fuzz_prints(lab, tmp_path):
    fields = {"name": {"type": "string", "enum": ["a", "한"]}}
    schema = {"type": "object", "properties": fields, "required": ["name"]}
    service = lab.service(manifest(tool("search", inputSchema=schema, annotations={"readOnlyHint": True})))
    service.routes["/tools/search"] = lambda seen: Answer({}, 200 if json.loads(seen.body)["name"] == "a" else 500)
    result = shell(f"bundlegate fuzz {service.url}/tool-manifest -H 'X-Api-Key: k' --examples 2 --seed 1", tmp_path)
    shown = block("docs/guides/fuzz.md", "server-error").replace("http://localhost:8080", service.url)
    assert [line for line in shown.splitlines() if " cases " not in line and line not in result.stdout] == [], result


def test_installation_steps_apply_the_image_and_the_secret(tmp_path):
    program("kustomize")
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    stand_ins = """
        podman() { [[ $1 == push ]] || test -f "$3"; }
        oc() { if [[ $1 == apply ]]; then kustomize build "$3"; else echo "# secret: $4"; fi; }
    """
    image = "registry.example.com/bundlegate:0.2.0"
    result = shell(
        stand_ins + block("docs/guides/deployment.md", "podman"), tmp_path, IMAGE=image, REDIS_URL="redis://r"
    )
    assert result.returncode == 0, result
    assert f"image: {image}" in result.stdout
    assert re.search(r"secretRef:\s+name: (.*)", result.stdout)[1] == re.search("# secret: (.*)", result.stdout)[1]


@pytest.mark.parametrize("page", ["tool-service.ko.md", "guards.ko.md"])
def test_korean_page_has_the_same_structure_and_examples(page):
    english, korean = f"docs/guides/{page.replace('.ko', '')}", f"docs/guides/{page}"
    assert blocks(korean) == blocks(english)
    assert [token.type for token in tokens(korean)] == [token.type for token in tokens(english)]


def test_example_document_makes_the_requests_and_the_witness_that_are_shown(lab, tmp_path):
    page, service = "docs/guides/openapi.md", lab.service()
    (file := tmp_path / "claims.yaml").write_text(claims_document(), encoding="utf-8")
    [bundle] = YAML(typ="safe").load(block(page, "bundles:"))["bundles"]
    gateway = lab.gateway(bundle | {"openapiFile": str(file), "baseEndpoint": service.url})
    rows = re.findall(r"^\| `(claims_\w+)` \| `(.*?)` \| `(.*?)` \|(.*)\|", (ROOT / page).read_text("utf-8"), re.M)
    assert gateway.names() == [row[0] for row in rows]
    for name, arguments, request, body in rows:
        gateway.call(name, json.loads(arguments))
        seen = service.seen.pop()
        assert (f"{seen.method} {seen.path}", seen.body.decode()) == (request, body.strip(" `"))
    result = shell(script := blocks(page, "sh")[1], tmp_path)
    assert result.returncode == 1, result
    assert f"witness: {script.split()[-1]}" in result.stdout


def test_ci_recipe_for_several_files_sees_a_change_in_a_part(tmp_path):
    program("git")
    (api := tmp_path / "repository/api").mkdir(parents=True)
    (api / "openapi.yaml").write_text(claims_document().replace("{type: string}", "{$ref: text.yaml}"), "utf-8")
    (api / "text.yaml").write_text("type: string", "utf-8")
    shell(f"git init -q && {COMMIT} && git update-ref refs/remotes/origin/main @", api.parent).check_returncode()
    (api / "text.yaml").write_text("type: string\nmaxLength: 3", "utf-8")
    result = shell(blocks("docs/guides/ci.md", "sh")[0], api.parent)
    assert result.returncode == 1, result
    assert "api/text.yaml:2" in result.stdout


def recipe(host):
    github, gitlab = map(YAML(typ="safe").load, blocks("docs/guides/ci.md", "yaml"))
    if host == "gitlab":
        return gitlab["manifest"]["script"], gitlab["manifest"]["variables"]
    job = github["jobs"]["manifest"]
    return [step["run"] for step in job["steps"] if "run" in step], job["env"]


@pytest.mark.parametrize("host", ["github", "gitlab"])
@pytest.mark.parametrize(
    ("old", "new", "exit_code", "words"),
    [
        (None, manifest(tool()), 0, ""),
        (manifest(), manifest(tool()), 0, "tool-added"),
        (manifest(tool()), manifest(), 1, "tool-removed"),
        (manifest(), manifest(tool("a b")), 1, "invalid-name"),
    ],
    ids=["first", "compatible", "breaking", "refused"],
)
def test_ci_recipe_fails_only_a_harmful_request(tmp_path, host, old, new, exit_code, words):
    program("git")
    (install, *steps), variables = recipe(host)
    assert install == 'pip install "git+$BUNDLEGATE_GIT_URL"'
    path = tmp_path / variables["MANIFEST"]
    if old:
        path.write_text(json.dumps(old), encoding="utf-8")
    base = shell(f"git init -q && {COMMIT} && git update-ref refs/remotes/origin/main @ && git rev-parse @", tmp_path)
    path.write_text(json.dumps(new), encoding="utf-8")
    given = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": "summary.md"}
    result = shell("\n".join(steps), tmp_path, CI_MERGE_REQUEST_DIFF_BASE_SHA=base.stdout.strip(), **given, **variables)
    assert result.returncode == exit_code, result
    assert words in result.stdout


def test_contract_owner_sees_a_witness(tmp_path):
    program("git")
    name = "contract/schemas/manifest.schema.json"
    schema = json.loads((ROOT / name).read_bytes())
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(json.dumps(schema), encoding="utf-8")
    shell(f"git init -qb main && {COMMIT}", tmp_path).check_returncode()
    schema["required"].append("revision")
    (tmp_path / name).write_text(json.dumps(schema), encoding="utf-8")
    [script] = blocks("docs/project/changing-the-contract.md", "sh")
    result = shell(script, tmp_path)
    assert result.returncode == 1, result
    assert isinstance(judge_alone(re.search("witness: (.*)", result.stdout)[1].encode()), Bundle)
