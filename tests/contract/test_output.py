"""Edits to a copy of the contract govern what the gateway and its commands write."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from tests.cli.check.running import check
from tests.contract.test_generation import generate
from tests.support.contract import validator
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT
from tests.support.service import Answer

RESULT = "application/vnd.bundlegate.result+json"


def copied(folder):
    for name in ("contract", "docs", "generated"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


@contextlib.contextmanager
def edited(checkout, name):
    path = checkout / "contract" / "schemas" / f"{name}.schema.json"
    schema = json.loads(path.read_bytes())
    yield schema
    path.write_text(json.dumps(schema), encoding="utf-8")


def described(**keywords):
    return {"description": "A field of this test.", "type": "string", **keywords}


def owned(owner="계약팀", sla="gold"):
    return manifest(
        tool("a.b", title="Hidden title", sla=sla, cost="private", meta={"owner": owner, "pager": "private"})
    )


def run(folder, *arguments, env=None, **documents):
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document), encoding="utf-8")
    command = [sys.executable, "-m", "bundlegate", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | (env or {}), capture_output=True, encoding="utf-8"
    ).stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    checkout = copied(tmp_path_factory.mktemp("checkout"))
    with edited(checkout, "manifest") as schema:
        entry, meta = schema["$defs"]["Tool"], schema["$defs"]["ToolMeta"]
        entry["properties"] = {"sla": described(**{"x-public": True}), "cost": described(), **entry["properties"]}
        del entry["properties"]["title"]["x-public"]
        meta["properties"] |= {"owner": described(**{"x-public": True}), "pager": described()}
        entry["properties"]["price"] = described(type="number", default=1, **{"x-public": True})
    with edited(checkout, "tool-result") as schema:
        schema["$defs"]["ResourceLinkBlock"]["properties"]["uri"]["format"] = "uri"
        schema["$defs"]["ResourceLinkBlock"]["properties"]["expires"] = described(format="date-time")
    with edited(checkout, "config") as schema:
        schema["$defs"]["Limits"]["properties"]["maxTools"]["default"] = 12345
    done = generate(checkout)
    assert done.returncode == 0, done.stderr
    return checkout


@pytest.fixture(scope="module")
def env(checkout):
    return {"PYTHONPATH": str(checkout / "generated")}


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(owned())


@pytest.fixture(scope="module")
def gateway(module_lab, service, env):
    views = [{"path": "/view", "portableNames": True}]
    return module_lab.gateway(service.bundle(), views=views, admin={"port": 0}, env=env)


def test_list_follows_the_annotation_in_any_order_and_fits_the_generated_schema(gateway, checkout):
    result = gateway.result("tools/list")
    expected = {"sla": "gold", "name": "a.b", "description": "The tool a.b.", "inputSchema": {"type": "object"}}
    assert result["tools"] == [{**expected, "_meta": {"owner": "계약팀"}}]
    assert gateway.names(url=f"{gateway.origin}/view") == ["a_b"]
    files = (checkout / "contract" / "schemas").iterdir()
    registry = Registry().with_resources((f.name, Resource.from_contents(json.loads(f.read_bytes()))) for f in files)
    Draft202012Validator({"$ref": "mcp.schema.json#/$defs/ListToolsResult"}, registry=registry).validate(result)
    assert not validator("mcp.schema.json#/$defs/ListToolsResult").is_valid(result)


def test_public_number_keeps_its_digits(env, tmp_path):
    text = json.dumps(manifest(tool(price="PRICE"))).replace('"PRICE"', "0.10000000000000000001")
    (tmp_path / "m").write_text(text, encoding="utf-8")
    assert "`price`: `0.10000000000000000001`" in run(tmp_path, "docs", "m", env=env)


def test_new_format_is_not_called_compatible(tmp_path):
    old, new = ({"properties": {"a": {"type": "string", **more}}} for more in ({}, {"format": "uri"}))
    assert "1 unproven" in run(tmp_path, "diff", "--schema", "a", "b", a=old, b=new)


def test_docs_and_the_console_show_the_public_fields_and_no_others(gateway, env, tmp_path):
    console = gateway.http.get(
        gateway.events("admin_listening")[0]["url"] + "/tools", params={"name": owned()["tools"][0]["name"]}
    ).text
    for page in (run(tmp_path, "docs", "m", env=env, m=owned()), console):
        assert all(words in page for words in ("_meta.owner", "계약팀", "sla", "gold"))
        assert "private" not in page
        assert "Hidden title" not in page


def test_diff_sees_a_change_of_a_public_field(env, tmp_path):
    report = run(tmp_path, "diff", "a", "b", "--format", "json", env=env, a=owned(), b=owned("other", None))
    changes = [(change["rule"], change["pointer"]) for change in json.loads(report)["changes"]]
    assert changes == [("public-field-changed", "/tools/0/sla"), ("public-field-changed", "/tools/0/_meta/owner")]


def test_format_on_a_result_field_is_asserted_and_changes_no_value(gateway, service):
    link = {
        "type": "resource_link",
        "name": "a",
        "uri": "https://EXAMPLE.com",
        "expires": "2030-01-01T00:00:00.50+09:00",
    }
    service.routes["/tools/a.b"] = Answer({"content": [link]}, content_type=RESULT)
    assert gateway.call("a.b", version="2025-11-25")["content"] == [link]
    service.routes["/tools/a.b"] = Answer({"content": [link | {"uri": "not a uri"}]}, content_type=RESULT)
    assert "The tool ran (HTTP 200)" in (text := text_of(gateway.call("a.b")))
    assert "content[0].uri" in text


def test_manual_follows_the_contract(checkout):
    assert "| `limits.maxTools` | `12345` |" in (checkout / "docs/reference/settings.md").read_text(encoding="utf-8")
    assert "`_meta.owner`" in (checkout / "docs/reference/manifest.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("manifest", lambda s: s["$defs"]["Tool"]["properties"]["name"].pop("x-public"), "name must keep x-public"),
        ("manifest", lambda s: s["properties"]["revision"].update({"x-public": True}), "at properties/revision"),
    ],
)
def test_generator_refuses_an_edit_that_could_not_take_effect(tmp_path, name, edit, words):
    with edited(copied(tmp_path), name) as schema:
        edit(schema)
    done = generate(tmp_path)
    assert done.returncode == 1
    assert words in done.stderr


def test_json_of_check_and_diff_fits_its_schema(tmp_path):
    strict = {"type": "object", "required": ["n"], "properties": {"n": {"type": "number"}}}
    documents = {
        "a": manifest(tool(), tool("gone")),
        "b": manifest(tool(inputSchema=strict)),
        "c": manifest(tool("a b")),
    }
    changes = json.loads(run(tmp_path, "diff", "a", "b", "--format", "json", **documents))
    validator("diff-report.schema.json").validate(changes)
    assert {"witness" in change for change in changes["changes"]} == {True, False}
    findings = json.loads(check(tmp_path / "c", "--format", "json").stdout)
    validator("check-report.schema.json").validate(findings)
    assert {finding["severity"] for finding in findings["findings"]} == {"error", "warning"}
