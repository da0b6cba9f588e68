import json
import re

import pytest
from ruamel.yaml import YAML

from bundlegate.config.loading import parse_config
from bundlegate.errors import ConfigError
from tests.admin.operating import Operator
from tests.admission.judging import BUNDLE, admitted, catalog_of
from tests.catalog.test_policy import names
from tests.check.running import check, clean
from tests.support.issuer import bearer
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT

READ = {"readOnlyHint": True}
AUTH = {"tokens": [{"subject": "agent", "token": "token-agent", "scopes": ["a"]}]}


def test_tool_that_no_rule_matches_is_closed_and_reported(lab, tmp_path):
    service = lab.service(manifest(clean("known"), clean("added")))
    settings = {"auth": AUTH, "access": [{"tools": ["known"], "scopes": ["a"]}]}
    operator = Operator(lab, service.bundle(), **settings)
    gateway = operator.gateway
    headers = bearer("token-agent")
    assert gateway.names(headers=headers) == ["known"]
    refusal = gateway.request("tools/call", {"name": "added"}, headers=headers)
    assert (refusal.status_code, service.calls) == (200, [])
    assert "No rule in the gateway's access setting" in refusal.json()["error"]["message"]
    assert gateway.events("tool_call")[0]["outcome"] == "forbidden"
    assert gateway.events("tools_closed")[0]["tools"] == ["added"]
    assert operator.status()["bundles"][0]["serving"]["closedTools"] == ["added"]
    assert 'bundlegate_closed_tools{bundle="test"} 1.0' in operator.request("/metrics").text
    assert "nobody can call them: <code>added</code>" in operator.request("/").text
    (tmp_path / "config").write_text(json.dumps({"bundles": [service.bundle()], **settings}), encoding="utf-8")
    [found] = json.loads(check("--config", tmp_path / "config", "--format", "json").stdout)["findings"]
    assert (found["rule"], found["tool"], found["pointer"]) == ("closed-tool", "added", "/tools/1/name")


@pytest.mark.parametrize(
    ("rules", "open_to_all"),
    [
        ([{"tools": ["put"], "scopes": ["a"]}, {"tools": ["*"], "scopes": []}], ["get"]),
        ([{"writes": False, "scopes": []}], ["get"]),
        ([{"writes": True, "scopes": []}], ["put"]),
        ([{"bundles": ["test"], "scopes": []}], ["get", "put"]),
        ([{"bundles": ["other"], "scopes": []}], []),
        ([{"bundles": ["test"], "tools": ["get"], "writes": True, "scopes": []}], []),
    ],
)
def test_rule_matches_the_tools_that_fit_all_of_its_parts(rules, open_to_all):
    bundle = admitted(manifest(tool("get", annotations=READ), tool("put")))
    assert names(catalog_of([bundle], access=rules)) == open_to_all


def test_rename_does_not_escape_the_manuals_example():
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/access.md").read_text(encoding="utf-8"), re.S)[1]
    tools = tool("claims.get", annotations=READ), tool("claims.remove")
    catalog = catalog_of(
        [admitted(manifest(*tools, bundle_id="claims"), id="claims")], access=YAML(typ="safe").load(example)["access"]
    )
    assert names(catalog, "/mcp", ["claims"]) == ["claims.get"]
    assert catalog.find("/mcp", "claims.remove").placement.scopes == {"claims", "admin"}


@pytest.mark.parametrize(
    ("rule", "words"),
    [({"bundles": ["tset"], "scopes": []}, r"access\[0\].bundles\[0\] is not"), ({"scopes": []}, r"access\[0\]")],
)
def test_rule_that_selects_nothing_known_stops_the_start(rule, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(json.dumps({"bundles": [BUNDLE], "auth": AUTH, "access": [rule]}).encode(), {})
