"""Follows docs/project/changing-the-contract.md to a v0.3 of the manifest, on a copy."""

import json
import shutil

from ruamel.yaml import YAML

from tests.cli.check.running import clean
from tests.contract.test_generation import checkout, generate  # noqa: F401 - a fixture
from tests.contract.test_release import compare, edit, names
from tests.gateway.admin.operating import Operator
from tests.gateway.registry.test_pins import Source
from tests.support.manifests import manifest
from tests.support.manual import COMMIT, blocks, shell
from tests.support.needs import ROOT, program
from tests.support.rules import rules_file

PAGE = "docs/project/changing-the-contract.md"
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


def test_named_bundles_can_be_exempt_from_a_required_field(lab, checkout):  # noqa: F811
    def enforce(schema):
        to_v03(schema)
        del schema["$defs"]["ToolMeta"]["allOf"]
        schema["allOf"] = [YAML(typ="safe").load(blocks("docs/guides/check.md", "yaml")[1])]

    edit(checkout, "manifest", enforce)
    assert (run := generate(checkout)).returncode == 0, run.stderr
    require_only_named_bundles_exempt(lab, checkout, env={"PYTHONPATH": str(checkout / "generated")})


def test_named_bundles_can_be_exempt_from_a_company_rule(lab, tmp_path):
    rules = rules_file(tmp_path, blocks("docs/guides/check.md", "yaml")[1], "owners.yaml")
    require_only_named_bundles_exempt(lab, tmp_path, rules=[str(rules)])


def require_only_named_bundles_exempt(lab, folder, **settings):
    service, kinds = lab.service(FIXED), {"claims": "openapi", "wiki": "mcp"}
    others = [Source(lab, kind, folder).unpinned | {"id": name} for name, kind in kinds.items()]
    operator = Operator(lab, service.bundle(), *others, **settings)
    assert operator.gateway.names() == ["late", "openapi_find", "mcp_find"]
    for late, rule in (
        (LATE, "missing-owner"),
        (manifest(clean("late", meta={"owner": None})), "missing-owner"),
        (manifest(clean("late", meta={"bundlegate/operation": "GET /late"})), "missing-owner"),
        (LATE | {"bundleId": "claims"}, "bundle-id-mismatch"),
    ):
        service.manifest = late
        attempt = operator.refresh()["bundles"][0]["lastAttempt"]
        assert [found["rule"] for found in attempt.get("findings") or ()] == [rule]
