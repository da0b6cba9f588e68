import json
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import COMMIT, shell
from tests.support.needs import ROOT, program

FORMER = "## 0.1.0\n"


def compare(root, *options):
    command = [sys.executable, ROOT / "scripts/compare_release.py", "--root", root, *options]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def names(run):
    return [line.strip("`") for line in run.stdout.splitlines() if line.startswith("`")]


def edit(root, name, change):
    path = root / "contract" / (name if "/" in name else f"schemas/{name}.schema.json")
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document), encoding="utf-8")


def replace(root, name, old, new):
    text = (path := root / "contract/openapi" / name).read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.fixture
def released(tmp_path):
    """A checkout without history, just after a release."""
    program("git")
    for folder in ("contract", "contract/released"):
        shutil.copytree(ROOT / "contract", tmp_path / folder, ignore=shutil.ignore_patterns("released", "examples"))
    (tmp_path / "contract/released/release.json").write_text(json.dumps({"version": "0.1.0", "commit": "0" * 40}))
    (tmp_path / "CHANGELOG.md").write_text(FORMER)
    return tmp_path


def test_changelog_names_every_break_since_the_last_release():
    run = compare(ROOT)
    assert run.returncode == 0, run


def test_reading_more_and_writing_less_break_nothing(released):
    edit(released, "manifest", lambda schema: schema["$defs"]["ToolMeta"]["properties"]["aliases"].pop("maxItems"))
    edit(
        released, "manifest", lambda schema: schema.update(allOf=[{"required": ["revision"], "x-severity": "warning"}])
    )
    edit(released, "config", lambda schema: schema["properties"].update(colour={"type": "string"}))
    edit(released, "finding", lambda schema: schema["required"].append("line"))
    edit(released, "status", lambda schema: schema["properties"].update(colour={"type": "string"}))
    edit(released, "outcome", lambda schema: schema["enum"].pop())
    replace(released, "admin.yaml", "errors, latency]", "errors, latency, name]")
    run = compare(released)
    assert (run.returncode, names(run)) == (0, []), run


def test_each_break_fails_until_it_is_named_above_the_last_release(released):
    edit(released, "manifest", lambda schema: schema["required"].append("revision"))
    edit(released, "config", lambda schema: schema["properties"]["port"].update(default=80))
    edit(released, "finding", lambda schema: schema["required"].remove("tool"))
    edit(released, "outcome", lambda schema: schema["enum"].append("lost"))
    edit(released, "mcp", lambda schema: schema["$defs"]["CallToolParams"]["required"].append("arguments"))
    edit(released, "mcp", lambda schema: schema["$defs"]["InitializeResult"]["required"].remove("serverInfo"))
    edit(released, "gitlab/notes.json", lambda subject: subject["tools"][0].update(name="renamed"))
    (released / "contract/schemas/check-report.schema.json").unlink()
    replace(released, "admin.yaml", "  /metrics:", "  /figures:")
    replace(released, "admin.yaml", "errors, latency]", "errors]")
    replace(released, "tool-service.yaml", "in: header\n          required: true", "in: header")
    replace(
        released,
        "mcp-endpoint.yaml",
        "        - $ref: ../schemas/mcp.schema.json#/$defs/PingRequest\n",
        "        - const: 0\n",
    )
    run = compare(released)
    found = names(run)
    assert run.returncode == 1
    assert found == [
        "admin:GET/.sort.enum=latency:enum-narrowed",
        "admin:GET/metrics:operation-removed",
        "admin:GET/tools.sort.enum=latency:enum-narrowed",
        "check-report:file-removed",
        "config:port.default=80:default-changed",
        "finding:required=tool:output-widened",
        "gitlab:renamed:alias-moved",
        "gitlab:save_note:tool-removed",
        "manifest:required=revision:required-added",
        "mcp-endpoint:Notification.not:exclusion-added",
        "mcp-endpoint:POST/mcp.mcp:PingRequest:no-longer-used",
        "mcp-endpoint:POST/mcp:other-schema",
        "mcp:CallToolParams.required=arguments:required-added",
        "mcp:InitializeResult.required=serverInfo:output-widened",
        "outcome:enum=lost:output-widened",
        "tool-service:POST/tools/{name}.required=x-request-id:output-widened",
    ]
    listed = "".join(f"- `{name}`\n" for name in found)
    (released / "CHANGELOG.md").write_text(f"## 0.2.0 (unreleased)\n{listed.partition(chr(10))[2]}{FORMER}{listed}")
    assert names(compare(released)) == found[:1]


def test_new_schema_needs_a_direction(released):
    (released / "contract/schemas/news.schema.json").write_text("{}")
    run = compare(released)
    assert (run.returncode, "who writes schemas/news.schema.json" in run.stderr) == (1, True)


def test_copy_must_be_of_the_last_release(released):
    (released / "CHANGELOG.md").write_text(f"## 0.2.0\n{FORMER}")
    assert "is no copy of it" in compare(released).stderr
    shell(f"git init -q && {COMMIT}", released).check_returncode()
    assert compare(released, "--record", "HEAD").returncode == 0
    edit(released, "released/schemas/manifest.schema.json", lambda schema: schema["required"].append("revision"))
    run = compare(released)
    assert (run.returncode, "has been edited" in run.stderr) == (1, True)
