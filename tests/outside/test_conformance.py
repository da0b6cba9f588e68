"""The official conformance suite judges a real gateway, and docs/project/conformance.md claims just what it finds."""

import json

import pytest

from tests.outside import suite
from tests.outside.fixture_server import fixture_server
from tests.outside.fixture_tools import fixture_gateway
from tests.support.gateway import ERAS, LEGACY, STATELESS, text_of
from tests.support.needs import ROOT

COUNTS = {LEGACY: 33, STATELESS: 40}
WARNINGS = [
    ("server-sse-polling", "server-sse-priming-event", "WARNING"),
    ("server-sse-polling", "server-sse-retry-field", "WARNING"),
]
TOOL_SCENARIOS = {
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
def server_gateway(module_lab):
    return module_lab.gateway({"id": "fixture", "mcpUrl": fixture_server(module_lab)})


@pytest.mark.parametrize("version", ERAS)
def test_an_mcp_server_passes_every_scenario_through_the_gateway(server_gateway, tmp_path, version):
    checks = suite.server_checks(server_gateway.url, version, tmp_path)

    assert len(checks) == COUNTS[version]
    for scenario, found in checks.items():
        suite.require_success(scenario, found, WARNINGS)


def test_the_result_arrives_although_the_server_closes_its_stream(server_gateway):
    """server-sse-polling gives no verdict on that."""
    assert text_of(server_gateway.call("test_reconnection", version=LEGACY)) == "Resumed."


@pytest.fixture(scope="module")
def tool_checks(module_lab, tmp_path_factory):
    url = fixture_gateway(module_lab).url
    return {version: suite.server_checks(url, version, tmp_path_factory.mktemp(version)) for version in ERAS}


@pytest.mark.parametrize("scenario", TOOL_SCENARIOS)
def test_a_tool_service_passes_every_check_but_the_excused_ones(tool_checks, scenario):
    assert [version for version in ERAS if scenario in tool_checks[version]] == TOOL_SCENARIOS[scenario]
    for version in TOOL_SCENARIOS[scenario]:
        suite.require_success(scenario, tool_checks[version][scenario], EXCUSED)


def test_the_page_claims_what_is_tested_and_no_more():
    page = (ROOT / "docs/project/conformance.md").read_text(encoding="utf-8")
    pins = json.loads((ROOT / "package.json").read_bytes())["devDependencies"]

    def verdict(scenario):
        excuses = sum(name == scenario for name, *_ in EXCUSED)
        return f"passes, {excuses} excused" if excuses else "passes"

    assert f"`{suite.PACKAGE}` {pins[suite.PACKAGE]}" in page
    assert suite.table_under("An MCP server behind the gateway") == [
        (version, str(count), str(count)) for version, count in COUNTS.items()
    ]
    assert suite.table_under("Warnings") == WARNINGS
    assert suite.table_under("A Tool Service behind the gateway") == [
        (name, *(verdict(name) if era in eras else "does not apply" for era in ERAS))
        for name, eras in TOOL_SCENARIOS.items()
    ]
    assert suite.table_under("Excused checks") == EXCUSED
