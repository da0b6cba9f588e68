"""The bundle's manifest, against the facts of GitLab's own tool reference."""

import json
import subprocess
import sys

import pytest

from bundlegate_gitlab.rules import RULES
from bundlegate_gitlab.service import manifest
from tests.support.needs import ROOT, outside_data

TOOLS = {tool["name"]: tool for tool in manifest()["tools"] if "variant" not in tool["_meta"]}
VARIANTS = {tool["name"]: tool["_meta"]["variant"]["of"] for tool in manifest()["tools"] if tool["name"] not in TOOLS}


@pytest.fixture(scope="module")
def reference():
    return {tool["name"]: tool for tool in json.loads(outside_data("gitlab/tools.json").read_bytes())["tools"]}


def test_manifest_passes_the_strict_check():
    command = [sys.executable, "-m", "bundlegate", "check", "--strict", "--bundle-id", "gitlab", "-"]
    run = subprocess.run(command, input=json.dumps(manifest()), capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_gateway_lists_48_of_the_50_tools(tools):
    assert len(TOOLS) == 50
    assert set(tools.names()) == TOOLS.keys() - {"create_issue", "get_workitem_notes"}


def test_names_aliases_and_annotations_are_the_references(reference):
    def ours(tool):
        hints = tool["annotations"]
        aliases = {*tool["_meta"].get("aliases", ()), *(name for name, of in VARIANTS.items() if of == tool["name"])}
        return aliases, tool["_meta"].get("listed", True), hints["readOnlyHint"]

    def theirs(tool):
        aliases = {alias["name"] for alias in tool["aliases"]}
        return aliases, tool["listed"], tool["read_only"]

    assert {name: ours(tool) for name, tool in TOOLS.items()} == {name: theirs(t) for name, t in reference.items()}
    for name, tool in TOOLS.items():
        if reference[name]["destructive"]:
            assert tool["annotations"]["destructiveHint"], name


@pytest.mark.parametrize("name", TOOLS)
def test_parameters_are_the_references(reference, name):
    schema = TOOLS[name]["inputSchema"]
    parameters = reference[name]["parameters"]
    assert schema["additionalProperties"] is False
    assert {key: each.get("anyOf", [each])[0]["type"] for key, each in schema["properties"].items()} == {
        each["name"]: each["type"] for each in parameters
    }
    assert set(schema.get("required", ())) == {each["name"] for each in parameters if each["required"]}
    for each in parameters:
        ours = schema["properties"][each["name"]]
        assert ours["description"].isascii()
        assert set(each.get("enum", ())) <= set(ours.get("enum", ())), each["name"]


def test_only_tools_that_just_add_something_deny_being_destructive():
    additive = {name for name, tool in TOOLS.items() if tool["annotations"].get("destructiveHint") is False}
    expected = "add_branch attach_scan_profile create_issue fork_repository link_work_items save_note"
    assert sorted(additive) == expected.split()


def test_every_rule_is_about_a_real_tool():
    assert RULES.keys() <= TOOLS.keys() | VARIANTS.keys()


def test_gateway_imports_nothing_of_the_gitlab_service():
    modules = (ROOT / "service/bundlegate").rglob("*.py")
    assert [module for module in modules if "bundlegate_gitlab" in module.read_text(encoding="utf-8")] == []
