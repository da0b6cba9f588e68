"""A new name takes no tool out of an access rule, a view's exclude or a rate limit."""

import pytest

from tests.gateway.test_reloading import tokens
from tests.support.issuer import bearer
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading

READ = {"annotations": {"readOnlyHint": True}}
ANN, ROOT = bearer("ann-token"), bearer("root-token")


def guarding(*patterns, freed=()):
    return {
        "auth": tokens(ann=[], root=["admin"]),
        "access": [{"tools": ["*", *freed], "scopes": []}, {"tools": patterns, "scopes": ["admin"]}],
        "views": [{"path": "/few", "include": ["*", *freed], "exclude": patterns}],
        "rateLimits": [
            {"tools": patterns, "calls": 1, "perSeconds": 600},
            {"tools": ["*", *freed], "calls": 1000, "perSeconds": 1},
        ],
    }


def unguarded(operator):
    """The tools that none of the three settings restricts. They must agree."""
    gateway = operator.gateway
    names = gateway.names(headers=ANN)
    assert gateway.names(headers=ROOT, url=f"{gateway.origin}/few") == names
    for name in gateway.names(headers=ROOT):
        assert [gateway.call(name, headers=ROOT)["isError"] for _ in range(2)][1] == (name not in names)
        assert ("result" in gateway.request("tools/call", {"name": name}, headers=ANN).json()) == (name in names)
    return names


def publish(operator, service, *names):
    service.manifest = manifest(*(tool(name, **READ) for name in names))
    operator.refresh()


@pytest.mark.parametrize("pattern", ["get_salary", "get_s*"])
def test_a_renamed_tool_keeps_its_rules_until_the_operator_names_it(lab, pattern):
    service = lab.service(manifest(*(tool(name, **READ) for name in ("echo", "get_salary", "get_secret"))))
    operator = Reloading(lab, service.bundle(), **guarding(pattern, "get_secret"))
    publish(operator, service, "echo", "read_pay", "get_secret")
    assert unguarded(operator) == ["echo"]
    assert {tuple(line["tools"]) for line in operator.gateway.events("rule_inherited")} == {("read_pay",)}
    rule = {"key": "access[1].tools", "pattern": pattern, "tools": ["read_pay"]}
    assert rule in operator.bundle()["serving"]["inheritedRules"]
    assert "read_pay" in operator.attention()["test", "rule-inherited"]["message"]
    publish(operator, service, "echo", "read_pay", "get_secret", "more")
    publish(operator, service, "echo", "fetch_pay", "get_secret", "more")
    operator.refresh()
    operator.reload(service.bundle(headers={"X-New": "yes"}), **guarding("get_secret", pattern))
    assert unguarded(operator) == ["echo", "more"]
    operator.reload(**guarding(pattern, "get_secret", freed=["fetch_pay"]))
    assert unguarded(operator) == ["echo", "fetch_pay", "more"]


def test_an_update_that_cannot_be_an_escape_restricts_nothing_more(lab):
    service = lab.service(manifest(*map(tool, ["echo", "drop", "pay_a", "wipe"])))
    operator = Reloading(lab, service.bundle(), **guarding("drop", "pay_*", "wipe", "none_yet_*"))
    for tools, expected in [
        (map(tool, ["echo", "pay_a", "wipe"]), ["echo"]),
        (map(tool, ["echo", "pay_b", "wipe", "one"]), ["echo", "one"]),
        ([*map(tool, ["echo", "pay_b", "two"]), tool("erase", meta={"aliases": ["wipe"]})], ["echo", "two"]),
    ]:
        service.manifest = manifest(*tools)
        operator.refresh()
        assert unguarded(operator) == expected
    assert not operator.gateway.events("rule_inherited")


def test_a_name_that_has_never_matched_guards_the_writes_that_it_may_mean(lab):
    service = lab.service(manifest(tool("a_look", **READ), tool("a_remove"), tool("a_save"), tool("a_off")))
    other = lab.service(manifest(tool("b_write"), tool("b_salary", **READ), bundle_id="other"))
    bundles = service.bundle(namePrefix="a_", exclude=["off"]), other.bundle("other", namePrefix="b_")
    operator = Reloading(lab, *bundles, **guarding("a_delete", "salary", freed=["a_save"]))
    assert unguarded(operator) == ["a_look", "a_save", "b_write"]
    service.manifest = manifest(tool("a_delete"), tool("a_remove"), tool("a_off"))
    operator.refresh()
    assert unguarded(operator) == ["a_remove", "b_write"]
    operator.reload(**guarding("a_off"))
    assert unguarded(operator) == ["a_delete", "a_remove", "b_write", "b_salary"]


def test_a_tool_that_is_included_only_after_its_rename_has_its_rules(lab):
    service = lab.service(manifest(tool("echo", **READ), tool("salary", **READ)))
    operator = Reloading(lab, service.bundle(include=["echo", "sal*"]), **guarding("salary"))
    publish(operator, service, "echo", "pay")
    operator.reload(service.bundle(include=["echo", "pay"]))
    assert (unguarded(operator), operator.gateway.names(headers=ROOT)) == (["echo"], ["echo", "pay"])
