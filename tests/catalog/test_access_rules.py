import json
import re

import pytest
from ruamel.yaml import YAML

from bundlegate.config.loading import parse_config
from bundlegate.core.errors import ConfigError
from tests.catalog.admission.judging import BUNDLE, admitted, catalog_of
from tests.catalog.test_policy import names
from tests.cli.check.running import check, clean
from tests.gateway.admin.operating import Operator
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
    assert "nobody can call them: added" in operator.page()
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
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/guides/access.md").read_text(encoding="utf-8"), re.S)[1]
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


@pytest.mark.parametrize(
    ("access", "words"),
    [
        ([], "access has no rule"),
        (None, "access has no rule"),
        ([{"bundles": ["test"], "tools": None, "scopes": []}], "access[0].tools has no value"),
        ([{"bundles": None, "scopes": []}], "access[0].bundles has no value"),
        ([{"tools": ["a"], "writes": None, "scopes": []}], "access[0].writes has no value"),
        ([{"tools": ["a"], "scopes": None}], "access[0].scopes is required"),
        ([{"scopes": []}], "needs at least one of tools, bundles, writes"),
    ],
)
def test_part_of_access_that_is_left_empty_stops_the_start_with_one_reason(access, words):
    with pytest.raises(ConfigError) as refusal:
        parse_config(json.dumps({"bundles": [BUNDLE], "auth": AUTH, "access": access}).encode(), {})
    [line] = str(refusal.value).splitlines()
    assert words in line


@pytest.mark.parametrize(
    ("patterns", "is_closed"), [(["pub_*"], True), (["pub_purge"], False), (["pub_*", "c_*"], False)]
)
def test_alias_opens_a_tool_only_to_a_rule_that_spells_it_out(patterns, is_closed):
    bundle = admitted(manifest(tool("c_purge", meta={"aliases": ["pub_purge"]})))
    rules = [{"tools": [pattern], "scopes": [pattern[0]]} for pattern in patterns]
    for name in ("c_purge", "pub_purge"):
        placement = catalog_of([bundle], access=rules).find("/mcp", name).placement
        assert (placement.is_closed, placement.scopes) == (is_closed, {pattern[0] for pattern in patterns})
