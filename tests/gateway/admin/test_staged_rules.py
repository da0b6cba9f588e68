import sys

import pytest

from tests.cli.check.running import clean
from tests.cli.check.test_company_rules import DOCUMENT, LISTS
from tests.gateway.admin.operating import Operator
from tests.support.gateway import GatewayProcess
from tests.support.manifests import manifest
from tests.support.rules import STAGED, of_tools, rules_file

SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}
    },
    "tools/list": {"tools": [
        {"name": name, "description": "Does it.", "inputSchema": {"type": "object"}} for name in ("listBins", "dropBin")
    ]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        known = request["method"] in RESULTS
        reply = {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "No."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture
def bundles(lab):
    rest = lab.service()
    rest.routes["/openapi.yaml"] = DOCUMENT
    return [
        lab.service(manifest(clean("listA"), bundle_id="good")).bundle("good"),
        lab.service(manifest(clean("listB"), clean("echo"), bundle_id="late")).bundle("late", optional=True),
        {"id": "rest", "openapiUrl": f"{rest.url}/openapi.yaml", "baseEndpoint": rest.url, "include": ["*"]},
        {"id": "mcp", "command": [sys.executable, "-c", SERVER]},
    ]


def test_staged_rule_is_served_and_everything_says_who_would_suffer(lab, tmp_path, bundles):
    rule = LISTS | STAGED | {"description": "Start with <list>."}
    operator = Operator(lab, *bundles, rules=[rules_file(tmp_path, of_tools(rule))])
    staged = {each["id"]: each["serving"]["stagedRules"] for each in operator.refresh()["bundles"]}
    assert {"echo", "fileClaim", "dropBin"} < set(operator.gateway.names())
    assert {id_: (rule["onceEnforced"], rule["tools"]) for id_, [rule] in staged.items()} == {
        "good": ("served", []),
        "late": ("refused", ["echo"]),
        "rest": ("tools-left-out", ["fileClaim"]),
        "mcp": ("tools-left-out", ["dropBin"]),
    }
    metrics = operator.metrics()
    assert [metrics["staged_rule_tools", id_, "only-lists"] for id_ in staged] == [0, 1, 1, 1]
    assert [metrics["staged_rule_refuses", id_, "only-lists"] for id_ in staged] == [0, 1, 0, 0]
    page = operator.request("/").text
    assert (page.count("this bundle is refused"), page.count("some tools are left out")) == (1, 2)
    assert "Start with &lt;list&gt;." in operator.request("/bundles?id=late").text


def test_enforced_rule_does_what_was_announced(lab, tmp_path, bundles):
    operator = Operator(lab, *bundles, rules=[rules_file(tmp_path, of_tools(LISTS))])
    _, late, rest, mcp = operator.refresh()["bundles"]
    assert sorted(operator.gateway.names()) == ["listA", "listBins", "listClaims"]
    assert [found["rule"] for found in late["lastAttempt"]["findings"]] == ["only-lists"]
    assert rest["serving"]["leftOut"] == mcp["serving"]["leftOut"] == 1


def test_unusable_rules_stop_the_start(lab, tmp_path, bundles):
    gateway = GatewayProcess({"bundles": bundles[:1], "rules": [rules_file(tmp_path, LISTS | {"x-severity": "info"})]})
    lab.callback(gateway.close)
    assert gateway.process.wait(timeout=50) == 2
    assert "company.json: x-severity must be error or warning." in gateway.output
