import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cli.check.running import clean
from tests.contract.test_release import edit
from tests.support.manifests import manifest, tool
from tests.support.manual import shell
from tests.support.needs import ROOT
from tests.support.rules import STAGED

JUDGE = """
import json, sys
from bundlegate.catalog.admission.bundles import admit
from bundlegate.catalog.admission.verdicts import AdmissionSettings
from bundlegate.sources.kinds import translate_alone

verdict = admit(translate_alone(sys.stdin.buffer.read()), AdmissionSettings())
print(json.dumps([[finding.rule, finding.pointer] for finding in getattr(verdict, "findings", [])]))
"""


@pytest.fixture
def checkout(tmp_path):
    for folder in ("contract", "docs", "generated"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def generate(checkout, *options):
    command = [sys.executable, ROOT / "scripts" / "generate.py", "--root", checkout, *options]
    return subprocess.run(command, capture_output=True, text=True)


def faults_under(checkout, *tools):
    environment = {**os.environ, "PYTHONPATH": str(checkout / "generated")}
    text = json.dumps(manifest(*tools)).encode()
    return sorted(json.loads(subprocess.check_output([sys.executable, "-c", JUDGE], input=text, env=environment)))


def tighten(checkout):
    path = checkout / "contract" / "schemas" / "manifest.schema.json"
    schema = json.loads(path.read_bytes())
    entry, meta = schema["$defs"]["Tool"], schema["$defs"]["ToolMeta"]
    meta["properties"]["version"]["maxLength"] = 8
    entry["properties"]["title"] |= {"not": {"const": "TODO"}, "x-rule": "placeholder-title"}
    meta |= {"if": {"required": ["aliases"]}, "then": {"required": ["timeoutMillis"]}}
    meta["properties"]["owner"] = {"description": "The owning team.", "type": "string", "format": "uuid"}
    path.write_text(json.dumps(schema), encoding="utf-8")


def test_check_passes_without_drift(checkout):
    run = generate(checkout, "--check")
    assert run.returncode == 0, run.stderr


def test_check_names_each_drifted_file_and_writes_nothing(checkout):
    package = checkout / "generated" / "bundlegate_contract"
    tighten(checkout)
    (package / "config_schema.py").write_text("edited = True\n", encoding="utf-8")
    (package / "stray.py").touch()
    (checkout / "docs/reference/rules.md").write_text("# Edited\n", encoding="utf-8")
    commands = checkout / "docs/reference/commands.md"
    commands.write_bytes(commands.read_bytes().replace(b"| `--strict` |", b"| `--lax` |"))
    page = checkout / "docs/reference/metrics.md"
    page.write_text(page.read_text(encoding="utf-8").replace("Open event streams", "Edited"), encoding="utf-8")
    (package / "py.typed").unlink()
    run = generate(checkout, "--check")
    assert run.returncode == 1
    for name in ("manifest_schema.py", "manifest.schema.json", "config_schema.py", "stray.py", "py.typed"):
        assert name in run.stderr
    assert "rules.md" in run.stderr
    assert "metrics.md" in run.stderr
    assert "commands.md" in run.stderr
    assert (package / "config_schema.py").read_text(encoding="utf-8") == "edited = True\n"


def test_admission_follows_a_regenerated_schema(checkout):
    tools = [
        tool("a", meta={"version": "x" * 9}),
        tool("b", title="TODO"),
        tool("c", meta={"aliases": ["d"]}),
        tool("e"),
    ]
    tighten(checkout)
    assert faults_under(checkout, *tools) == []
    run = generate(checkout)
    assert run.returncode == 0, run.stderr
    assert faults_under(checkout, *tools) == [
        ["invalid-value", "/tools/0/_meta/version"],
        ["missing-field", "/tools/2/_meta/timeoutMillis"],
        ["placeholder-title", "/tools/1/title"],
    ]
    assert faults_under(checkout, tool(meta={"owner": "nobody"})) == [["invalid-value", "/tools/0/_meta/owner"]]


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("config", lambda schema: schema["properties"]["port"].update(STAGED), "only a rule of manifest.schema.json"),
        ("manifest", lambda schema: schema["$defs"]["ToolName"]["not"].update(STAGED), "would publish anything"),
        ("manifest", lambda schema: schema["$defs"]["Icon"].update(STAGED), "would publish anything"),
        ("manifest", lambda schema: schema.update({"not": {"required": ["a"]} | STAGED}), "cannot be staged below not"),
        ("manifest", lambda schema: schema.update(allOf=[{"x-severity": "warn"}]), "must be error or warning"),
    ],
)
def test_staging_that_would_not_be_harmless_is_refused(checkout, name, change, words):
    edit(checkout, name, change)
    run = generate(checkout)
    assert (run.returncode, words in run.stderr) == (1, True), run.stderr


def test_staged_declarations_are_not_in_the_models(checkout):
    def stage(schema):
        schema["$defs"]["ToolMeta"]["properties"]["owner"] = {"description": "A team.", "type": "string"} | STAGED
        schema["$defs"]["Tool"]["allOf"] = [{"properties": {"description": {"maxLength": 3}}} | STAGED]
        schema["$defs"]["ToolAnnotations"]["allOf"] = [{"x-rule": "no-hint", "required": ["readOnlyHint"]} | STAGED]

    edit(checkout, "manifest", stage)
    assert (run := generate(checkout)).returncode == 0, run.stderr
    text = json.dumps(manifest(clean(annotations={}, meta={"owner": 5})))
    run = shell(f"bundlegate check - --format json <<< '{text}'", checkout, PYTHONPATH=str(checkout / "generated"))
    assert run.returncode == 0, run
    assert sorted((found["rule"], found["pointer"]) for found in json.loads(run.stdout)["findings"]) == [
        ("no-hint", "/tools/0/annotations/readOnlyHint"),
        ("staged-rule", "/tools/0/_meta/owner"),
        ("staged-rule", "/tools/0/description"),
    ]
