"""Follows docs/changing-the-contract.md to a v0.3 of the manifest, on a copy."""

import json
import re
import shutil

from tests.admin.operating import Operator
from tests.check.running import clean
from tests.contract.test_generation import checkout, generate  # noqa: F401 - a fixture
from tests.contract.test_release import compare, edit, names
from tests.project.test_docs import COMMIT, blocks, shell
from tests.registry.test_pins import Source
from tests.support.manifests import manifest
from tests.support.needs import ROOT, program

PAGE = "docs/changing-the-contract.md"
LATE = manifest(clean("late", category="Claims"))
FIXED = manifest(clean("late", category="Claims", meta={"owner": "claims-team"}))
CHECK = "bundlegate check late.json --format json"


def to_v03(schema):
    public, staged = map(json.loads, blocks(PAGE, "json"))
    schema["description"] = schema["description"].replace("v0.2", "v0.3")
    schema["$defs"]["Tool"]["properties"] |= public["properties"]
    schema["$defs"]["ToolMeta"]["properties"] |= staged["properties"]
    schema["$defs"]["ToolMeta"]["allOf"] = staged["allOf"]


def reported(run):
    return [(found["rule"], found["severity"], found["pointer"]) for found in json.loads(run.stdout)["findings"]]


def test_field_is_published_and_a_rule_is_staged_and_then_enforced(lab, checkout):  # noqa: F811
    program("git")
    shutil.copy(ROOT / "CHANGELOG.md", checkout)
    shell(f"git init -qb main && {COMMIT}", checkout).check_returncode()
    for name, document in (("late.json", LATE), ("fixed.json", FIXED)):
        (checkout / name).write_text(json.dumps(document), encoding="utf-8")
    env = {"PYTHONPATH": str(checkout / "generated")}
    [against_main] = blocks(PAGE, "sh")

    edit(checkout, "manifest", to_v03)
    assert (run := generate(checkout)).returncode == 0, run.stderr
    assert (run := shell(against_main, checkout, **env)).returncode == 0, run
    assert (run := compare(checkout)).returncode == 0, run
    run = shell(CHECK, checkout, **env)
    assert (run.returncode, reported(run)) == (0, [("missing-owner", "warning", "/tools/0/_meta/owner")])
    assert "Name the team" in shell("bundlegate check --explain missing-owner", checkout, **env).stdout
    service = lab.service(LATE)
    operator = Operator(lab, service.bundle(), env=env)
    [entry] = operator.gateway.result("tools/list")["tools"]
    assert (entry["name"], entry["category"]) == ("late", "Claims")
    [staged] = operator.status()["bundles"][0]["serving"]["stagedRules"]
    assert (staged["rule"], staged["onceEnforced"], staged["tools"]) == ("missing-owner", "refused", ["late"])
    assert operator.metrics()["staged_rule_refuses", "test", "missing-owner"] == 1
    assert "missing-owner is enforced" in operator.page()
    service.manifest = FIXED
    assert operator.refresh()["bundles"][0]["serving"]["stagedRules"][0]["onceEnforced"] == "served"
    assert operator.gateway.result("tools/list")["tools"] == [entry]

    edit(checkout, "manifest", lambda schema: schema["$defs"]["ToolMeta"]["allOf"][0].pop("x-severity"))
    assert (run := generate(checkout)).returncode == 0, run.stderr
    run = shell(CHECK, checkout, **env)
    assert (run.returncode, reported(run)) == (1, [("missing-owner", "error", "/tools/0/_meta/owner")])
    run = shell("bundlegate diff late.json fixed.json", checkout, **env)
    assert (run.returncode, "missing-owner" in run.stderr) == (0, True), run
    run = compare(checkout)
    assert (run.returncode, names(run)) == (1, ["manifest:ToolMeta.required=owner:required-added"])
    changelog = checkout / "CHANGELOG.md"
    changelog.write_bytes(f"`{names(run)[0]}`\n".encode() + changelog.read_bytes())
    assert compare(checkout).returncode == 0


def test_other_sources_can_be_exempt_from_a_required_field(lab, checkout):  # noqa: F811
    condition = json.loads(re.search(r'`"if": (.*?)`', (ROOT / PAGE).read_text(encoding="utf-8"))[1])

    def enforce(schema):
        to_v03(schema)
        [rule] = schema["$defs"]["ToolMeta"]["allOf"]
        del rule["x-severity"]
        schema["$defs"]["ToolMeta"]["allOf"] = [{"if": condition, "else": rule}]

    edit(checkout, "manifest", enforce)
    assert (run := generate(checkout)).returncode == 0, run.stderr
    service, others = lab.service(FIXED), [Source(lab, kind, checkout).unpinned for kind in ("openapi", "mcp")]
    operator = Operator(lab, service.bundle(), *others, env={"PYTHONPATH": str(checkout / "generated")})
    assert operator.gateway.names() == ["late", "openapi_find", "mcp_find"]
    for late in (LATE, manifest(clean("late", meta={"owner": None}))):
        service.manifest = late
        attempt = operator.refresh()["bundles"][0]["lastAttempt"]
        assert [found["rule"] for found in attempt.get("findings") or ()] == ["missing-owner"]
