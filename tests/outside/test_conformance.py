"""The official conformance suite judges a real gateway, and docs/conformance.md claims just what it finds."""

import json
import re
import subprocess

import pytest

from tests.outside.fixture_tools import fixture_gateway
from tests.support.gateway import ERAS, LEGACY, STATELESS
from tests.support.needs import ROOT, node

PACKAGE = "@modelcontextprotocol/conformance"
SCENARIOS = {
    "server-initialize": [LEGACY],
    "ping": [LEGACY],
    "tools-list": ERAS,
    "tools-call-simple-text": ERAS,
    "tools-call-image": ERAS,
    "tools-call-audio": ERAS,
    "tools-call-embedded-resource": ERAS,
    "tools-call-mixed-content": ERAS,
    "tools-call-error": ERAS,
    "tools-call-with-progress": ERAS,
    "json-schema-2020-12": ERAS,
    "dns-rebinding-protection": ERAS,
    "http-header-validation": [STATELESS],
    "http-custom-header-server-validation": [STATELESS],
    "server-stateless": [STATELESS],
    "caching": [STATELESS],
}
EXCUSED = [
    ("server-stateless", "sep-2575-server-rejects-undeclared-capability", "FAILURE", "Needs sampling"),
    ("server-stateless", "sep-2575-missing-capability-http-400", "FAILURE", "Needs sampling"),
    ("server-stateless", "sep-2575-server-sends-prompts-list-changed-on-subscription", "SKIPPED", "Needs prompts"),
    ("caching", "sep-2549-prompts-list-caching-hints", "FAILURE", "Needs prompts"),
    ("caching", "sep-2549-resources-list-caching-hints", "FAILURE", "Needs resources"),
    ("caching", "sep-2549-resources-templates-list-caching-hints", "FAILURE", "Needs resources"),
    ("caching", "sep-2549-resources-read-caching-hints", "SKIPPED", "Needs resources"),
]


@pytest.fixture(scope="module")
def suite():
    command = [node(), ROOT / "node_modules" / PACKAGE / "dist" / "index.js"]
    return lambda *arguments: subprocess.run([*command, *arguments], capture_output=True, encoding="utf-8", timeout=120)


@pytest.fixture(scope="module")
def gateway(module_lab):
    return fixture_gateway(module_lab)


@pytest.mark.parametrize(("scenario", "version"), [(name, era) for name, eras in SCENARIOS.items() for era in eras])
def test_every_check_passes_but_the_excused_ones(suite, gateway, tmp_path, scenario, version):
    run = suite("server", "--url", gateway.url, "--scenario", scenario, "--spec-version", version, "-o", tmp_path)
    checks = [check for file in tmp_path.glob("*/checks.json") for check in json.loads(file.read_bytes())]
    others = [check for check in checks if check["status"] != "SUCCESS"]

    assert len(checks) > len(others), f"no check passed:\n{run.stdout}{run.stderr}"
    excused = [(check, status) for name, check, status, _ in EXCUSED if name == scenario]
    assert sorted((check["id"], check["status"]) for check in others) == sorted(excused), json.dumps(others, indent=2)


def test_each_scenario_runs_at_both_versions_wherever_it_applies(suite):
    listed = dict(re.findall(r"- (\S+) \[(.*)\]", suite("list", "--server").stdout))

    assert {name: [era for era in ERAS if era in listed[name]] for name in SCENARIOS} == SCENARIOS


def table_under(heading, page):
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [tuple(cell.strip(" `") for cell in row) for row in rows[2:]]


def test_the_page_claims_what_is_tested_and_no_more():
    page = (ROOT / "docs" / "conformance.md").read_text(encoding="utf-8")
    pins = json.loads((ROOT / "package.json").read_bytes())["devDependencies"]

    def verdict(scenario):
        excuses = sum(name == scenario for name, *_ in EXCUSED)
        return f"passes, {excuses} excused" if excuses else "passes"

    assert f"`{PACKAGE}` {pins[PACKAGE]}" in page
    assert table_under("Scenarios", page) == [
        (name, *(verdict(name) if era in eras else "does not apply" for era in ERAS))
        for name, eras in SCENARIOS.items()
    ]
    assert table_under("Excused checks", page) == EXCUSED
